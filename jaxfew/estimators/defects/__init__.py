"""`DefectDetector`: its memory bank, its parts and its threshold."""
