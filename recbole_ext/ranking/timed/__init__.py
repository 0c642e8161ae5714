"""The blend for lists after a date. It is learnt at earlier cuts, from the signals as they were then."""
