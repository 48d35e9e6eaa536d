package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"

	"millrace/bench/workload"
)

// messages is the events workload in one message format, and how each consumer is told to read it.
type messages struct {
	path     string
	split    bufio.SplitFunc
	pipeline string // keys of ingestd's [[pipeline]]
	engine   string // settings of the Kafka table engine
	textIP   bool   // the engine cannot read this format's addresses as IPv4, so its view converts them
	// unbatched has each message produced in a batch of its own.
	unbatched bool
}

func jsonMessages(t *trial) (messages, error) {
	path, err := t.workload.File(t.data, "jsonl")
	return messages{path: path, split: bufio.ScanLines, pipeline: `format = "json"`, engine: "kafka_format = 'JSONEachRow'"}, err
}

// avroMessages are in Confluent's framing, with a registry that knows their one schema.
func avroMessages(t *trial) (messages, error) {
	path, err := t.workload.Cached(t.data, "messages.avro", func(path string) error {
		// Avro has no type for an address, and producers send text.
		query := "SELECT * REPLACE (toString(ip) AS ip) FROM (\n" + t.workload.Query() + ")"
		// The least sync interval puts each record in a block of its own.
		return workload.Export(query, "Avro", path, "--output_format_avro_codec=null",
			"--output_format_avro_sync_interval=32", "--output_format_avro_string_column_pattern=.*")
	})
	if err != nil {
		return messages{}, err
	}
	schema, marker, err := avroHeader(path)
	if err != nil {
		return messages{}, err
	}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": schema}) // the client reports a broken reply
	}))
	t.closers = append(t.closers, registry.Close)
	return messages{
		path: path, split: splitAvroBlocks(marker), textIP: true,
		pipeline: fmt.Sprintf("format = \"avro\"\nregistry.urls = [%q]", registry.URL),
		engine:   "kafka_format = 'AvroConfluent', format_avro_schema_registry_url = " + workload.Quote(registry.URL),
	}, nil
}

// avroHeader returns a container file's schema, and the marker that ends its header and each block.
func avroHeader(path string) (schema string, marker []byte, err error) {
	head := make([]byte, 4096)
	if err := withFile(path, func(file io.Reader) error {
		_, err := file.Read(head)
		return err
	}); err != nil {
		return "", nil, err
	}
	const lastKey, markerSize = "avro.schema", 16
	_, rest, found := bytes.Cut(head, []byte(lastKey))
	size, n := binary.Varint(rest)
	if !found || size < 0 || n+int(size)+1+markerSize > len(rest) {
		return "", nil, fmt.Errorf("%s has no Avro header", path)
	}
	return string(rest[n:][:size]), rest[n:][size+1:][:markerSize], nil // one byte ends the metadata
}

func splitAvroBlocks(marker []byte) bufio.SplitFunc {
	const framing = "\x00\x00\x00\x00\x01" // a zero, then schema id 1
	return func(data []byte, _ bool) (int, []byte, error) {
		block, _, found := bytes.Cut(data, marker)
		if !found {
			return 0, nil, nil
		}
		advance := len(block) + len(marker)
		if bytes.HasPrefix(block, []byte("Obj\x01")) {
			return advance, nil, nil
		}
		const countSize = 1
		_, n := binary.Varint(block[countSize:])
		return advance, slices.Concat([]byte(framing), block[countSize+n:]), nil
	}
}

const eventProto = `syntax = "proto3";
message Event {
  string event_id = 1;
  string ts = 2;
  uint64 user_id = 3;
  string kind = 4;
  string country = 5;
  string ip = 6;
  string url = 7;
  optional string referrer = 8;
  string user_agent = 9;
  uint32 status = 10;
  double latency_ms = 11;
  bool is_bot = 12;
  repeated string tags = 13;
  map<string, string> props = 14;
}
`

// protobufMessages are bare, with their schema in a local file.
func protobufMessages(t *trial) (messages, error) {
	proto, err := t.workload.Cached(t.data, "proto", func(path string) error { return os.WriteFile(path, []byte(eventProto), 0o644) })
	if err != nil {
		return messages{}, err
	}
	path, err := t.workload.Cached(t.data, "protobuf", func(path string) error {
		return workload.Export(t.workload.Query(), "Protobuf", path, "--format_schema="+proto+":Event")
	})
	return messages{
		path: path, split: splitDelimited,
		pipeline: fmt.Sprintf("format = \"protobuf\"\nschema = %q\nmessage = \"Event\"", proto),
		engine:   "kafka_format = 'ProtobufSingle', kafka_schema = " + workload.Quote(proto+":Event"),
	}, err
}

// splitDelimited finds messages that each follow their length.
func splitDelimited(data []byte, _ bool) (int, []byte, error) {
	size, n := binary.Uvarint(data)
	if n <= 0 || uint64(len(data)-n) < size {
		return 0, nil, nil
	}
	return n + int(size), data[n:][:size], nil
}
