"""Jobs under kills, a faulty network and a full disk."""
