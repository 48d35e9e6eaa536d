package main

import (
	"context"
	"encoding/json"
	"net/netip"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver/kafkatest"
)

// kafkaToPostgres compares us with the consumer that a Go programmer would write. That
// reads JSON, so for another format it is given a broker of its own with the same rows.
func kafkaToPostgres(encode func(*trial) (messages, error)) func(*trial) error {
	return func(t *trial) error {
		p, err := startPostgres(t)
		if err != nil {
			return err
		}
		kafka, m, err := startKafka(t, encode)
		if err != nil {
			return err
		}
		us := t.ingestd(kafka, m, p.URL)
		if !strings.HasSuffix(m.path, ".jsonl") {
			kafka, _, err = startKafka(t, jsonMessages)
		}
		t.loaders = []loader{us, p.goConsumer(kafka, t.workload.Rows)}
		return err
	}
}

// goConsumer uses franz-go, encoding/json and pgx's binary COPY, and commits offsets after each batch.
func (p *postgres) goConsumer(kafka *kafkatest.Server, count int) loader {
	plain := func() error {
		ctx := context.Background()
		conn, err := pgx.Connect(ctx, p.URL)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		return consume(kafka.Broker, count, func(values [][]byte) error {
			rows := pgx.CopyFromSlice(len(values), func(i int) ([]any, error) { return decodeEvent(values[i]) })
			_, err := conn.CopyFrom(ctx, pgx.Identifier{p.table}, eventColumns, rows)
			return err
		})
	}
	return loader{name: "go-consumer", load: func() (cost, error) { return measureCall(plain) }}
}

// consume hands the topic's first count messages to store, in batches, as a new consumer group.
func consume(broker *kafkatest.Broker, count int, store func(values [][]byte) error) error {
	client, err := broker.Connect(kgo.ConsumerGroup(newGroup()), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
	if err != nil {
		return err
	}
	defer client.Close()
	const batchSize = 50_000
	for ctx := context.Background(); count > 0; {
		fetches := client.PollRecords(ctx, batchSize)
		if err := fetches.Err(); err != nil {
			return err
		}
		values := make([][]byte, 0, fetches.NumRecords())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, r.Value) })
		if err := store(values); err != nil {
			return err
		}
		if err := client.CommitUncommittedOffsets(ctx); err != nil {
			return err
		}
		count -= len(values)
	}
	return nil
}

var eventColumns = []string{
	"event_id", "ts", "user_id", "kind", "country", "ip", "url", "referrer", "user_agent", "status", "latency_ms", "is_bot", "tags", "props",
}

func decodeEvent(message []byte) ([]any, error) {
	var e struct {
		EventID   pgtype.UUID     `json:"event_id"`
		Time      string          `json:"ts"`
		UserID    int64           `json:"user_id"`
		Kind      string          `json:"kind"`
		Country   string          `json:"country"`
		IP        netip.Addr      `json:"ip"`
		URL       string          `json:"url"`
		Referrer  *string         `json:"referrer"`
		UserAgent string          `json:"user_agent"`
		Status    int32           `json:"status"`
		Latency   float64         `json:"latency_ms"`
		IsBot     bool            `json:"is_bot"`
		Tags      []string        `json:"tags"`
		Props     json.RawMessage `json:"props"`
	}
	if err := json.Unmarshal(message, &e); err != nil {
		return nil, err
	}
	at, err := time.Parse(time.DateTime, e.Time)
	return []any{
		e.EventID, at, e.UserID, e.Kind, e.Country, e.IP, e.URL, e.Referrer, e.UserAgent, e.Status, e.Latency, e.IsBot, e.Tags, e.Props,
	}, err
}
