package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/convert"
	"millrace/internal/stream"
	"millrace/sources/kafka"
)

type pipelineSection struct {
	Name string `toml:"name"`

	Group        string   `toml:"group"`
	Topics       []string `toml:"topics"`
	TopicPattern string   `toml:"topic_pattern"`
	// A time may be written in quotes or as TOML's own.
	Start     any    `toml:"start"`
	End       any    `toml:"end"`
	OnExpired string `toml:"on_expired"`

	Format    string            `toml:"format"`
	Delimiter string            `toml:"delimiter"`
	Fields    []string          `toml:"fields"`
	Columns   map[string]string `toml:"columns"`
	Values    valuesSection     `toml:"values"`

	Schema   string           `toml:"schema"`
	Message  string           `toml:"message"`
	Registry *registrySection `toml:"registry"`
	Debezium *debeziumSection `toml:"debezium"`
	// schemaContent lets a reload see that the schema's files have changed.
	schemaContent string

	To          string            `toml:"to"`
	Table       string            `toml:"table"`
	Tables      map[string]string `toml:"tables"`
	CreateTable bool              `toml:"create_table"`
	ExtraFields string            `toml:"extra_fields"`
	MaxColumns  int               `toml:"max_columns"`
	Mode        string            `toml:"mode"`
	Key         []string          `toml:"key"`
	Tombstones  string            `toml:"tombstones"`

	Delivery        string `toml:"delivery"`
	DeadLetterTopic string `toml:"dead_letter_topic"`
	FlushInterval   string `toml:"flush_interval"`
	BatchRows       int    `toml:"batch_rows"`
	BatchSize       string `toml:"batch_size"`
	Lanes           int    `toml:"lanes"`
}

type valuesSection struct {
	Nulls        []string `toml:"nulls"`
	Timezone     string   `toml:"timezone"`
	EpochUnit    string   `toml:"epoch_unit"`
	DateOrder    string   `toml:"date_order"`
	DecimalComma bool     `toml:"decimal_comma"`
	Grouped      bool     `toml:"grouped_digits"`
}

// Kafka's rule for topics, which also keeps a pipeline's name safe in a suggested command.
var plainName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (c checker) name(key, text string) string {
	if text != "" && !plainName.MatchString(text) {
		c.fail(key, "%q may hold only letters, digits, dots, hyphens and underscores", text)
	}
	return text
}

func (s *pipelineSection) check(c checker) stream.Options {
	o := stream.Options{
		Name:            c.name("name", c.require("name", s.Name)),
		AtLeastOnce:     c.oneOf("delivery", s.Delivery, "exactly-once", "at-least-once") == "at-least-once",
		DeadLetterTopic: c.name("dead_letter_topic", s.DeadLetterTopic),
		FlushInterval:   c.duration("flush_interval", s.FlushInterval),
		BatchRows:       c.count("batch_rows", s.BatchRows),
		BatchBytes:      int(c.size("batch_size", s.BatchSize)),
		Lanes:           c.count("lanes", s.Lanes),
	}
	s.checkSource(c, &o)
	s.checkFormat(c, &o)
	s.checkDestination(c, &o)
	s.checkSchemas(c, &o)
	return o
}

func (s *pipelineSection) checkSource(c checker, o *stream.Options) {
	o.Group = kafka.GroupConfig{Name: cmp.Or(s.Group, s.Name), Subscription: kafka.Subscription{Topics: s.Topics}}
	if len(s.Topics) == 0 && s.TopicPattern == "" {
		c.fail("topics", "is required, or else topic_pattern")
	}
	for _, topic := range s.Topics {
		c.name("topics", c.require("topics", topic))
	}
	if _, err := regexp.Compile(s.TopicPattern); err != nil {
		c.fail("topic_pattern", "%v", err)
	} else if s.TopicPattern != "" {
		// As in Kafka's own consumer, the whole name must match.
		if o.Group.Pattern, err = regexp.Compile("^(?:" + s.TopicPattern + ")$"); err != nil {
			c.fail("topic_pattern", "%v", err)
		}
	}
	if s.DeadLetterTopic != "" && subscribes(o, s.DeadLetterTopic) {
		c.fail("dead_letter_topic", "is a topic that this pipeline reads, so its rejects would go round for ever")
	}

	o.SkipExpired = c.oneOf("on_expired", s.OnExpired, "stop", "skip") == "skip"
	if o.Start.Latest = s.Start == "latest"; !o.Start.Latest && s.Start != "earliest" {
		o.Start.Time = c.time("start", s.Start, `"earliest", "latest" or `)
	}
	if o.End = c.time("end", s.End, ""); !o.End.IsZero() && !o.End.After(o.Start.Time) {
		c.fail("end", "must be after start")
	} else if o.End.After(time.Now()) {
		c.fail("end", "must have passed already")
	}
}

func subscribes(o *stream.Options, topic string) bool {
	return slices.Contains(o.Group.Topics, topic) || o.Group.Pattern != nil && o.Group.Pattern.MatchString(topic)
}

// time refuses a time with no offset, which would differ from host to host.
func (c checker) time(key string, value any, alternatives string) time.Time {
	t, _ := value.(time.Time)
	if text, ok := value.(string); ok {
		t, _ = time.Parse(time.RFC3339, text)
	}
	if value != nil && t.IsZero() {
		c.fail(key, `must be %sa time with its offset, such as "2026-01-31T00:00:00Z"`, alternatives)
	}
	return t
}

func (s *pipelineSection) checkFormat(c checker, o *stream.Options) {
	o.Format.Name = c.oneOf("format", c.require("format", s.Format), stream.FormatNames()...)
	c.onlyWith("delimiter, fields", s.Delimiter != "" || s.Fields != nil, "csv and tsv", s.Format == "csv" || s.Format == "tsv")
	o.Convert = convert.Options{Header: s.Fields, Values: s.Values.check(c)}
	if len(s.Delimiter) > 1 {
		c.fail("delimiter", "must be one ASCII character")
	} else if s.Delimiter != "" {
		o.Convert.Delimiter = s.Delimiter[0]
	}
	if len(s.Columns) > 0 {
		o.Convert.Columns = map[string]convert.Source{}
	}
	for _, column := range slices.Sorted(maps.Keys(s.Columns)) {
		source, err := convert.ParseSource(s.Columns[column])
		if err != nil {
			c.fail("columns."+column, "%v", err)
		}
		o.Convert.Columns[column] = source
	}
}

func (s *valuesSection) check(c checker) convert.Values {
	values := convert.Values{
		Nulls: s.Nulls, DecimalComma: s.DecimalComma, Grouped: s.Grouped,
		EpochUnit: choose(c, "values.epoch_unit", s.EpochUnit, map[string]time.Duration{
			"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond,
		}),
		DateOrder: choose(c, "values.date_order", s.DateOrder, map[string]convert.DateOrder{
			"dmy": convert.DayFirst, "mdy": convert.MonthFirst,
		}),
	}
	if s.Timezone != "" {
		var err error
		if values.Zone, err = time.LoadLocation(s.Timezone); err != nil {
			c.fail("values.timezone", "%v", err)
		}
	}
	return values
}

func (s *pipelineSection) checkDestination(c checker, o *stream.Options) {
	o.To = c.substitute("to", c.require("to", s.To), inURL)
	if o.To != "" && !strings.Contains(o.To, "://") {
		c.fail("to", "must be a URL, such as clickhouse://host:9000/db or postgres://user@host/db")
	}
	o.Table, o.Tables, o.CreateTable = s.Table, s.Tables, s.CreateTable
	unrouted := func(topic string) bool { return s.Tables[topic] == "" }
	if s.Table == "" && (len(s.Topics) == 0 || s.TopicPattern != "" || slices.ContainsFunc(s.Topics, unrouted)) {
		c.fail("table", "is required, unless tables names one for every topic")
	}
	for _, topic := range slices.Sorted(maps.Keys(s.Tables)) {
		if c.require("tables."+topic, s.Tables[topic]); !subscribes(o, topic) {
			c.fail("tables", "%q is not a topic that this pipeline reads", topic)
		}
	}

	adding := c.oneOf("extra_fields", s.ExtraFields, "ignore", "add") == "add"
	c.onlyWith("max_columns", s.MaxColumns != 0, `extra_fields = "add"`, adding)
	if adding {
		o.MaxColumns = cmp.Or(c.count("max_columns", s.MaxColumns), stream.DefaultMaxColumns)
	}
	c.oneOf("mode", s.Mode, "insert", "upsert")
	o.Write.Upsert, o.Write.Key = s.upserts(o.To), s.Key
	o.DeleteTombstones = c.oneOf("tombstones", s.Tombstones, "skip", "delete") == "delete"
	c.onlyWith("key", s.Key != nil, `mode = "upsert" or create_table = true`, o.Write.Upsert || s.CreateTable)
	c.onlyWith(`tombstones = "delete"`, o.DeleteTombstones, `mode = "upsert"`, o.Write.Upsert)
}
