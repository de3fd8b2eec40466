"""The layout of pkt that stores a mirrored pair of values once, if one packet has both rows."""
