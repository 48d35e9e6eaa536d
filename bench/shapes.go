package main

import (
	"bytes"
	"io"
	"net"
	"strings"
	"time"

	"millrace/bench/workload"
)

// shapeCases time what the three main workloads leave out.
func shapeCases() (list []benchCase) {
	for _, file := range strings.Fields(`narrow.csv narrow.jsonl wide.csv wide.jsonl long.csv long.jsonl
		escaped.csv escaped.tsv escaped.jsonl unicode.csv unicode.jsonl floats.csv exponents.csv zoned.csv
		distinct.csv defaults.csv partitions.csv nested.jsonl vectors.jsonl shuffled.jsonl sparse.jsonl`) {
		name, extension, _ := strings.Cut(file, ".")
		list = append(list, benchCase{"shape/" + file, workload.Shape(name), fileToClickHouse(extension)})
	}
	for _, name := range strings.Fields("narrow wide long escaped unicode floats zoned") {
		w := workload.Shape(name)
		w.Rows /= 2
		list = append(list, benchCase{"shape/postgres-" + name + ".csv", w, fileToPostgres("csv")})
	}
	trips, fewTrips := workload.Workload{Table: "trips", Rows: 1_000_000}, workload.Workload{Table: "trips", Rows: 1000}
	for _, extension := range strings.Fields("tsv csv.gz arrow parquet avro") {
		list = append(list, benchCase{"shape/postgres-trips." + extension, trips, fileToPostgres(extension)})
	}
	events := workload.Workload{Table: "events", Rows: 500_000}
	return append(list,
		benchCase{"shape/postgres-small.csv", fewTrips, fileToPostgres("csv")},
		benchCase{"shape/postgres-delay-20ms.csv", trips, postgresOverNetwork},
		benchCase{"shape/postgres-library", trips, throughLibrary(fileToPostgres("arrow"))},
		benchCase{"shape/postgres-kafka-avro", events, kafkaToPostgres(avroMessages)},
		benchCase{"shape/postgres-kafka-protobuf", events, kafkaToPostgres(protobufMessages)},
		benchCase{"shape/library", workload.Trips, throughLibrary(fileToClickHouse("arrow"))},
		benchCase{"shape/pipe.csv", workload.Trips, pipeToClickHouse},
		benchCase{"shape/download.csv", workload.Trips, downloadToClickHouse},
		benchCase{"shape/array.json", workload.Events, fileToClickHouse("json")},
		benchCase{"shape/trips.tsv", workload.Trips, fileToClickHouse("tsv")},
		benchCase{"shape/trips.csv.gz", workload.Trips, fileToClickHouse("csv.gz")},
		benchCase{"shape/events.jsonl.zst", workload.Events, fileToClickHouse("jsonl.zst")},
		benchCase{"shape/small.csv", fewTrips, fileToClickHouse("csv")},
		benchCase{"shape/wire-lz4.csv", workload.Lineitem, overNetwork(0)},
		benchCase{"shape/delay-20ms.csv", workload.Lineitem, overNetwork(20 * time.Millisecond)},
		benchCase{"shape/kafka-single-messages", events, kafkaToClickHouse(singleMessages)},
	)
}

// singleMessages is a topic whose producer made a batch of each message.
func singleMessages(t *trial) (messages, error) {
	m, err := jsonMessages(t)
	m.unbatched = true
	return m, err
}

// overNetwork compresses on the wire, as both native clients do by default
// beyond loopback, and adds to each round trip.
func overNetwork(roundTrip time.Duration) func(*trial) error {
	return func(t *trial) error {
		c, err := startClickHouse(t)
		if err != nil {
			return err
		}
		path, err := t.file("csv")
		if err != nil {
			return err
		}
		address := c.Server.Addr
		if roundTrip > 0 {
			if address, err = delay(t, address, roundTrip); err != nil {
				return err
			}
		}
		url := strings.Replace(c.URL, c.Server.Addr, address, 1) + "?compress=lz4"
		t.loaders = []loader{t.bulkload(path, url), c.client(path, workload.Formats["csv"], address, "LZ4")}
		return nil
	}
}

func postgresOverNetwork(t *trial) error {
	p, err := startPostgres(t)
	if err != nil {
		return err
	}
	address, err := delay(t, p.Server.Addr, 20*time.Millisecond)
	far, database := *p, *p.Database
	far.Database, database.URL = &database, strings.Replace(p.URL, p.Server.Addr, address, 1)
	t.loaders = []loader{t.bulkload(p.csv, far.URL), far.psqlCopy()}
	return err
}

// delay returns the address of a relay that holds the server's replies back, with no limit on throughput.
func delay(t *trial, target string, by time.Duration) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	t.closers = append(t.closers, func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, target, by)
		}
	}()
	return listener.Addr().String(), nil
}

func relay(client net.Conn, target string, by time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	type reply struct {
		due  time.Time
		data []byte
	}
	replies := make(chan reply, 1024)
	go func() {
		defer close(replies)
		buffer := make([]byte, 64<<10)
		for n, err := server.Read(buffer); err == nil; n, err = server.Read(buffer) {
			replies <- reply{time.Now().Add(by), bytes.Clone(buffer[:n])}
		}
	}()
	for r := range replies {
		time.Sleep(time.Until(r.due))
		_, _ = client.Write(r.data)
	}
}
