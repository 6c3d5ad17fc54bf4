"""The limits of the public API. docs/api.md lists each one."""

# Sizes and counts in a request. The head is the request line and the headers.
HEAD_BYTES = 64 * 1024
BODY_BYTES = 1024 * 1024
ARMS = 1_000
BATCH_ITEMS = 1_000
PAGE_ITEMS = 1_000
EVENTS = 1_000
RANKED = 100
METRICS = 10
EXCLUSIONS = 100
EXCLUDED_KEYS = 1_000  # in one exclusion
CONTEXT_FIELDS = 500
CONTEXT_BYTES = 16 * 1024  # not counting its vectors
SHORT_LIST = 32  # a longer list of numbers is a vector
VECTOR_NUMBERS = 4_096  # in all the vectors of a context together
VISITOR_KEYS = 200
ID_LENGTH = 100
NAME_LENGTH = 200
DESCRIPTION_LENGTH = 2_000
PAYLOAD_BYTES = 16 * 1024
PAYLOAD_DEPTH = 32
REPLY_PAYLOADS = BATCH_ITEMS * PAYLOAD_BYTES  # characters, in the reply to a batch of ranks
PUBLIC_BULK_CONTEXT_BYTES = 2 * CONTEXT_BYTES  # stored by one OpenFeature call, over all its experiments
REWARD_SIZE = 1e15
HISTORY_COUNT = 10**15
SHORTEST_WINDOW_SECONDS = 1
LONGEST_WINDOW_SECONDS = 90 * 24 * 3600
LONGEST_LIFE_SECONDS = 100 * 365 * 24 * 3600

# How long a connection may take over each step, and what a worker's connections may hold.
HEAD_SECONDS = 20
UPLOAD_SECONDS = 30
SEND_SECONDS = 30
EXPORT_SEND_SECONDS = 600
# Longer than clients and proxies keep an idle connection, so that they close it and no request is cut off.
IDLE_SECONDS = 75
UNSENT_BYTES = 128 * 1024 * 1024
RESERVED_FILES = 128

# How much work may wait in a worker, and for how long.
WAITING_REQUESTS = 2_000
WAITING_ITEMS = 50_000
WAITING_BODY_BYTES = 64 * 1024 * 1024
DEADLINE_SECONDS = 5

# A request that reads through a log stops after this long, and says how far it came.
SCAN_SECONDS = 12
