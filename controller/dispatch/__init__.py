"""One dispatch to one named node: the PM's gates, the probe, the receipt and the spawn."""
