"""The orca-ctl command line. It only parses and prints."""
