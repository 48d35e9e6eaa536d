package main

import (
	"strings"
	"testing"
)

func TestUsage(t *testing.T) {
	const to = "a.csv --to=postgres://unused --table=t "
	for _, tc := range []struct {
		args   string
		status int
		says   string
	}{
		{"--help", 0, "Examples:"},
		{"--version", 0, "bulkload version devel"},
		{"completion bash", 0, "__start_bulkload"},
		{"__complete --replace p", 0, "partitions"},
		{"a.csv", exitUsage, "--to and --table are required"},
		{to + "--tabel=t", exitUsage, "unknown flag"},
		{to + "--shard=4/4", exitUsage, "--shard must be"},
		{to + "--replace=rows", exitUsage, "needs --atomic"},
		{to + "--atomic --shard=0/2", exitUsage, "cannot hold across workers"},
		{to + "--format=xls", exitUsage, "csv, tsv"},
		{to + "--delimiter=ab", exitUsage, "one ASCII character"},
		{to + "--encoding=klingon", exitUsage, "unknown encoding"},
		{to + "--timezone=Mars/Base", exitUsage, "--timezone"},
		{to + "--date-order=ymd", exitUsage, "dmy, mdy"},
		{to + "--set=a=1 --rename=b=a", exitUsage, `two flags fill column "a"`},
		{to + "--set=a", exitUsage, "COLUMN=VALUE"},
		{to, exitFailed, "a.csv: no such file"},
	} {
		var output strings.Builder
		if status := run(strings.Fields(tc.args), nil, &output, &output); status != tc.status || !strings.Contains(output.String(), tc.says) {
			t.Errorf("%s: got status %d and %q, want %d and %q", tc.args, status, &output, tc.status, tc.says)
		}
	}
}
