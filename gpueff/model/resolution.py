"""How finely a record keeps its readings."""

MAX_BUCKETS = 128
MIN_GAP_S = 1.0
NEAR_PEAK = 0.98
