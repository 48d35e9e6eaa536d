package config

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"millrace/convert"
	"millrace/convert/avro"
	"millrace/convert/debezium"
	"millrace/convert/protobuf"
	"millrace/internal/stream"
	"millrace/sources/registry"
)

type registrySection struct {
	URLs        []string    `toml:"urls"`
	Username    string      `toml:"username"`
	Password    string      `toml:"password"`
	TLS         *tlsSection `toml:"tls"`
	OnUnknownID string      `toml:"on_unknown_id"`
}

type debeziumSection struct {
	Types       map[string]string `toml:"types"`
	Placeholder string            `toml:"placeholder"`
	WiderKey    bool              `toml:"wider_key"`
}

// checkSchemas sets up the formats whose messages have schemas.
func (s *pipelineSection) checkSchemas(c checker, o *stream.Options) {
	hasFiles, changes := s.Format == "avro" || s.Format == "protobuf", strings.HasPrefix(s.Format, "debezium-")
	c.onlyWith("schema", s.Schema != "", "avro and protobuf, and no registry", hasFiles && s.Registry == nil)
	c.onlyWith("message", s.Message != "", "a protobuf schema file", s.Format == "protobuf" && s.Schema != "")
	c.onlyWith("registry", s.Registry != nil, "avro, protobuf and debezium-avro", hasFiles || s.Format == "debezium-avro")
	c.onlyWith("debezium", s.Debezium != nil, "debezium-json and debezium-avro", changes)
	var client *registry.Client
	if s.Registry != nil {
		client = s.Registry.check(c.within("registry"))
	}
	switch {
	case changes:
		s.checkChanges(c, o, client)
	case !hasFiles:
	case client != nil && s.Format == "avro":
		o.Format.Typed = avro.Registered(client)
	case client != nil:
		o.Format.Typed = protobuf.Registered(client)
	case s.Schema == "":
		c.fail("schema", "is required, or else [pipeline.registry]")
	default:
		var err error
		if o.Format.Typed, err = s.readSchema(c.expand("schema", s.Schema)); err != nil {
			c.fail("schema", "%v", err)
		}
	}
}

func (s *pipelineSection) readSchema(path string) (convert.TypedFormat, error) {
	if s.Format == "protobuf" {
		message, err := protobuf.ReadFile(path, s.Message)
		if err != nil {
			return nil, err
		}
		s.schemaContent = protobuf.Describe(message)
		return protobuf.Local(message), nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s.schemaContent = string(text)
	schema, err := avro.Parse(s.schemaContent)
	return avro.Local(schema), err
}

func (s *registrySection) check(c checker) *registry.Client {
	config := registry.Config{
		Username:     c.expand("username", s.Username),
		TrustUnknown: c.oneOf("on_unknown_id", s.OnUnknownID, "wait", "reject") == "reject",
	}
	for _, url := range s.URLs {
		config.URLs = append(config.URLs, c.expand("urls", url))
	}
	if s.Username != "" || s.Password != "" {
		c.require("username", s.Username)
		config.Password = c.credential("password", s.Password)
	}
	if s.TLS != nil {
		config.TLS = s.TLS.check(c).Load
	}
	client, err := registry.New(config)
	if err != nil {
		c.fail("urls", "%v", err)
	}
	return client
}

func (s *pipelineSection) checkChanges(c checker, o *stream.Options, client *registry.Client) {
	section := cmp.Or(s.Debezium, &debeziumSection{})
	format := &debezium.Format{Registry: client, Placeholder: section.Placeholder, WiderKey: section.WiderKey, Types: map[string]*avro.Type{}}
	if s.Format == "debezium-avro" && client == nil {
		c.fail("registry", "is required for debezium-avro")
	}
	c.onlyWith("debezium.types", section.Types != nil, "debezium-json", s.Format == "debezium-json")
	for _, field := range slices.Sorted(maps.Keys(section.Types)) {
		var err error
		if format.Types[field], err = debezium.ParseType(section.Types[field]); err != nil {
			c.fail("debezium.types."+field, "%v", err)
		}
	}
	if s.Mode != "" || s.Tombstones != "" {
		c.fail("mode, tombstones", "do not apply to change events, each of which says what it does")
	}
	if o.Format.Changes = format; s.CreateTable && !s.upserts(o.To) {
		c.fail("create_table", "cannot make a ReplacingMergeTree for change events; create it yourself")
	}
}

// upserts reports whether rows replace those with their key.
func (s *pipelineSection) upserts(to string) bool {
	return s.Mode == "upsert" || strings.HasPrefix(s.Format, "debezium-") && strings.HasPrefix(to, "postgres")
}
