"""OTF2 archives, from Score-P and EZTrace."""
