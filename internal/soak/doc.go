// Package soak has the fault test: real ingestd processes between Apache Kafka
// and a real database, while all of them are crashed, paused and cut off. It
// holds only tests. The build tag soak adds the long runs and the measurements.
package soak
