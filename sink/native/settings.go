package native

import (
	"slices"

	"millrace/sink/native/internal/wire"
)

// pinned are the settings of every insert. A server ignores those that it does not know.
var pinned = []wire.Setting{
	// A repeat is dropped only if it forms the same blocks, in the table and in its
	// views. With these limits each gets one block, whatever the user's profile says.
	{Name: "min_insert_block_size_rows", Value: "4294967296"},
	{Name: "min_insert_block_size_bytes", Value: "1073741824"},
	{Name: "min_insert_block_size_rows_for_materialized_views", Value: "0"},
	{Name: "min_insert_block_size_bytes_for_materialized_views", Value: "0"},
	{Name: "use_strict_insert_block_limits", Value: "0"},
	{Name: "max_insert_threads", Value: "1"},
	{Name: "insert_deduplicate", Value: "1"},
	{Name: "deduplicate_insert", Value: "enable"},
	{Name: "deduplicate_insert_select", Value: "enable_when_possible"},
	{Name: "deduplicate_blocks_in_dependent_materialized_views", Value: "1"},
	{Name: "async_insert_deduplicate", Value: "1"},

	// An acknowledgement means that the rows are stored: not queued, not skipped.
	{Name: "wait_for_async_insert", Value: "1"},
	{Name: "insert_distributed_sync", Value: "1"}, // distributed_foreground_insert, by its older name
	{Name: "skip_unavailable_shards", Value: "0"},
	{Name: "materialized_views_ignore_errors", Value: "0"},

	// The server stores the types that we send, or fails.
	{Name: "input_format_native_allow_types_conversion", Value: "0"},
	{Name: "input_format_skip_unknown_fields", Value: "0"},
	{Name: "input_format_null_as_default", Value: "0"},
	{Name: "low_cardinality_allow_in_native_format", Value: "1"},
	{Name: "input_format_native_decode_types_in_binary_format", Value: "0"},
	{Name: "output_format_native_encode_types_in_binary_format", Value: "0"},
}

// keepRepeats overrides pinned. An empty token alone would make the server compare contents.
var keepRepeats = []wire.Setting{
	{Name: tokenSetting, Value: ""},
	{Name: "insert_deduplicate", Value: "0"},
	{Name: "deduplicate_insert", Value: "disable"},
	{Name: "deduplicate_insert_select", Value: "disable"},
	{Name: "deduplicate_blocks_in_dependent_materialized_views", Value: "0"},
	{Name: "async_insert_deduplicate", Value: "0"},
}

// defaults yield to the URL's settings.
var defaults = []wire.Setting{
	{Name: "async_insert", Value: "0"},
	{Name: "max_partitions_per_insert_block", Value: "0"},
	{Name: "send_profile_events", Value: "0"},
	// In a JSON column, text that looks like a date would be stored as one, and read back otherwise.
	{Name: "input_format_try_infer_dates", Value: "0"},
	{Name: "input_format_try_infer_datetimes", Value: "0"},
}

// readSettings make results plain enough for wire to read, and whole.
var readSettings = []wire.Setting{
	{Name: "low_cardinality_allow_in_native_format", Value: "0"},
	{Name: "output_format_native_encode_types_in_binary_format", Value: "0"},
	{Name: "show_table_uuid_in_table_create_query_if_not_nil", Value: "0"},
	{Name: "print_pretty_type_names", Value: "0"},
	{Name: "describe_compact_output", Value: "0"},
	{Name: "describe_include_subcolumns", Value: "0"},
	{Name: "describe_include_virtual_columns", Value: "0"},
	{Name: "async_insert", Value: "0"},
	{Name: "skip_unavailable_shards", Value: "0"},
	{Name: "use_query_cache", Value: "0"},
	{Name: "select_sequential_consistency", Value: "1"}, // one address may lead to any replica
}

const tokenSetting = "insert_deduplication_token"

func isPinned(name string) bool {
	return name == tokenSetting || name == "distributed_foreground_insert" || name == "insert_shard_id" ||
		slices.ContainsFunc(pinned, func(s wire.Setting) bool { return s.Name == name })
}

// insertSettings returns the settings for one insert. Later ones win.
func (c *config) insertSettings(token string) []wire.Setting {
	// The zone is for reading the input. The server would apply it to defaults in only some batches.
	own := slices.DeleteFunc(slices.Clone(c.settings), func(s wire.Setting) bool { return s.Name == "session_timezone" })
	return slices.Concat(defaults, own, pinned, []wire.Setting{{Name: tokenSetting, Value: token}})
}
