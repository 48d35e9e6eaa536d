CREATE TABLE IF NOT EXISTS default.events
(
    id UInt64,
    name String,
    sent DateTime64(3, 'UTC')
)
ENGINE = MergeTree
ORDER BY (sent, id)
-- Lets the table drop a batch that is sent again, which exactly-once needs.
SETTINGS non_replicated_deduplication_window = 10000;
