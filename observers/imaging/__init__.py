"""What is on the detector: backgrounds, signals, blur and noise."""
