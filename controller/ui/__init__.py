"""The dashboard of `orca-ctl ui`. It reaches nodes through the public `Fleet` alone."""
