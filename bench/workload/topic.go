package workload

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver/kafkatest"
)

// Partitions is how many a workload's topic has.
const Partitions = 4

// Publish creates a topic and fills it, in LZ4 batches, with the messages that split finds in a file.
func Publish(broker *kafkatest.Broker, topic, path string, split bufio.SplitFunc, options ...kgo.Opt) error {
	if err := broker.CreateTopic(topic, Partitions); err != nil {
		return err
	}
	client, err := broker.Connect(append(options, kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.Lz4Compression()))...)
	if err != nil {
		return err
	}
	defer client.Close()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	outcome := kgo.AbortingFirstErrPromise(client)
	scanner := bufio.NewScanner(bufio.NewReaderSize(file, 1<<20))
	scanner.Split(split)
	for n := 0; scanner.Scan(); n++ {
		record := &kgo.Record{Partition: int32(n % Partitions), Value: bytes.Clone(scanner.Bytes())}
		client.Produce(context.Background(), record, outcome.Promise())
	}
	return errors.Join(scanner.Err(), outcome.Err())
}
