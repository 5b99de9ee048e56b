"""The team network and its parts."""
