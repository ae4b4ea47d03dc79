"""Local storage: each agent's SQLite journal (feeds and key-value table), export, replay and tap records."""
