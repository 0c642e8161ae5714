"""The server's limits, each for one worker. docs/serving.md states them all."""

MOST_BYTES = 2**20
MOST_USERS, MOST_K, MOST_ROWS, MOST_LISTED = 1000, 1000, 10_000, 100_000
MOST_IDS, MOST_VALUES, MOST_CONDITIONS = 100_000, 10_000, 100
MOST_KEYS, MOST_CELLS = 1000, 500_000
LONGEST_TEXT, LONGEST_CELL, MOST_DIGITS = 1000, 100_000, 40
# Each row of a list repeats its user's id.
MOST_BYTES_OF_IDS = 16 * 2**20

# The largest request that counts as small.
SMALL_BYTES, SMALL_LISTS, SMALL_ROWS, SMALL_VALUES = 2**15, 10, 1000, 100
# Rules place the items one by one.
SMALL_RULED_ROWS = 200
# The largest request that needs no thread, and the longest that one list of its model may take.
QUICK_BYTES, QUICK_LISTS, QUICK_ROWS, QUICK_SECONDS = 2**11, 4, 100, 0.005

MOST_CONNECTIONS, MOST_PIPELINED, MOST_BYTES_OF_HEADERS = 800, 32, 2**16
# Small bodies and replies do not count, so that large ones cannot lock them out.
MOST_BYTES_OF_BODIES, MOST_BYTES_OF_REPLIES = 32 * 2**20, 64 * 2**20

SECONDS_TO_SEND, SECONDS_TO_READ, SECONDS_IN_QUEUE = 10, 30, 60
SECONDS_TO_FINISH, SECONDS_TO_STOP = 5, 8
