"""Grid intensity: yearly tables and live providers."""
