// Package formats holds the tests that run the commands on Avro, Protobuf and
// Debezium's change events, as other projects' encoders write them.
package formats
