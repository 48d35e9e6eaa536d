package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/testserver"
)

func loadPipeline(t *testing.T, dir, lines string) (*Config, error) {
	path := filepath.Join(dir, "config.toml")
	const start = "[kafka]\nbrokers = ['127.0.0.1:9092']\n[[pipeline]]\nname = 'p'\ntopics = ['p']\nto = 'clickhouse://127.0.0.1/d'\ntable = 't'\n"
	testserver.Check(t, os.WriteFile(path, []byte(start+strings.ReplaceAll(lines, ";", "\n")), 0o600))
	return Load(path)
}

func TestSchemaMistakes(t *testing.T) {
	for lines, want := range map[string]string{
		"format = 'avro'": "schema: is required, or else [pipeline.registry]",
		"format = 'avro'; schema = 'format_test.go'":                               "not a valid Avro schema",
		"format = 'protobuf'; schema = 'missing.proto'":                            "no such file",
		"format = 'avro'; schema = 'a'; registry.urls = ['http://r']":              "schema: applies only with",
		"format = 'json'; registry.urls = ['http://r']":                            "registry: applies only with",
		"format = 'avro'; registry.urls = ['http://ann:hunter2@r']":                "set username and password instead",
		"format = 'avro'; registry = {urls = ['http://r'], password = 'hunter2'}":  "username: is required",
		"format = 'avro'; registry = {urls = ['http://r'], tls.server_name = 'r'}": "must begin with https://",
		"format = 'debezium-avro'":                                                 "registry: is required",
		"format = 'debezium-json'; debezium.types.price = 'money'":                 `debezium.types.price: "money" is not one of`,
		"format = 'debezium-json'; mode = 'insert'":                                "do not apply to change events",
		"format = 'debezium-json'; create_table = true":                            "create it yourself",
	} {
		if _, err := loadPipeline(t, t.TempDir(), lines); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", lines, err, want)
		}
	}
}

func TestAReloadSeesAChangedSchemaFile(t *testing.T) {
	dir := t.TempDir()
	load := func(kind string) Pipeline {
		path := filepath.Join(dir, "m.proto")
		testserver.Check(t, os.WriteFile(path, []byte(`syntax = "proto3"; message M { `+kind+` n = 1; }`), 0o600))
		config, err := loadPipeline(t, dir, "format = 'protobuf'; schema = '"+path+"'")
		testserver.Check(t, err)
		return config.Pipelines[0]
	}
	if first := load("int32"); !first.Same(load("int32")) || first.Same(load("int64")) {
		t.Error("the pipeline must restart when, and only when, its schema changes")
	}
}
