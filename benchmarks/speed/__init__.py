"""How fast a sweep is, against the direct method in the same run.

python -m benchmarks.speed [PART ...]
"""
