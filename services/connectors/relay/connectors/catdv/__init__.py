"""CatDV: its actions, and the licence seats that they share."""
