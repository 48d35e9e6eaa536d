// Package kafkatest runs Kafka brokers, Apache Kafka and kfake, and fills them through
// franz-go, a client that is not the one under test.
package kafkatest

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"millrace/internal/testserver"
)

// Options adjust Apache Kafka.
type Options struct {
	Properties []string   // lines of server.properties, which override ours
	Listeners  []Listener // beside the plain one at Broker.Addr, which the helpers use
	JavaFlags  []string   // such as system properties
	FullSpeed  bool       // a large heap and the optimising compiler, at the price of a dearer start
}

// Listener is one more way into a broker: secured, or behind a proxy.
type Listener struct {
	Name           string
	Protocol       string // PLAINTEXT (the default), SSL, SASL_PLAINTEXT or SASL_SSL
	Port           int    // from testserver.FreePort
	AdvertisedPort int    // where clients are told to connect, if not to Port
}

// Server is a running single-node Apache Kafka.
type Server struct {
	testserver.Process
	*Broker
}

const kafkaVersion = "4.4.0"

const pom = `<project>
<modelVersion>4.0.0</modelVersion><groupId>millrace</groupId><artifactId>broker</artifactId><version>1</version>
<dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>` + kafkaVersion + `</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies>
</project>`

// install fetches the broker, and formats storage for every server to copy, which saves each a JVM start.
func install(dir string) error {
	if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644); err != nil {
		return err
	}
	if _, err := testserver.Run(dir, "mvn", "--batch-mode", "--quiet", "-DoutputDirectory=libs",
		"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"); err != nil {
		return err
	}
	if err := writeProperties(dir, 1, 2, Options{}); err != nil { // formatting opens no port
		return err
	}
	_, err := testserver.Run(dir, "java", append(javaFlags(dir, Options{}), "kafka.tools.StorageTool",
		"format", "--config", "server.properties", "--cluster-id", "bWlsbHJhY2UtdGVzdGluZw")...)
	return err
}

func javaFlags(installed string, opts Options) []string {
	flags := []string{
		"-cp", filepath.Join(installed, "libs", "*"), "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
	}
	if opts.FullSpeed {
		flags = append(flags, "-Xms1g", "-Xmx1g")
	} else {
		flags = append(flags, "-Xms256m", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	return append(flags, opts.JavaFlags...)
}

const properties = `process.roles=broker,controller
node.id=1
log.dirs=data
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
log.retention.ms=-1
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=8388608
`

func writeProperties(dir string, port, controllerPort int, opts Options) error {
	var listeners, advertised, protocols []string
	own := []Listener{{Name: "PLAINTEXT", Port: port}, {Name: "CONTROLLER", Port: controllerPort}}
	for _, l := range append(own, opts.Listeners...) {
		listeners = append(listeners, l.Name+"://"+testserver.Addr(l.Port))
		advertised = append(advertised, l.Name+"://"+testserver.Addr(cmp.Or(l.AdvertisedPort, l.Port)))
		protocols = append(protocols, l.Name+":"+cmp.Or(l.Protocol, "PLAINTEXT"))
	}
	lines := append([]string{
		properties,
		"controller.quorum.voters=1@" + testserver.Addr(controllerPort),
		"listeners=" + strings.Join(listeners, ","),
		"advertised.listeners=" + strings.Join(advertised, ","),
		"listener.security.protocol.map=" + strings.Join(protocols, ","),
	}, opts.Properties...)
	return os.WriteFile(filepath.Join(dir, "server.properties"), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// Start installs Apache Kafka if need be and starts a broker. The caller closes it.
func Start(opts Options) (*Server, error) {
	installed, err := testserver.Install("kafka-"+kafkaVersion, install)
	if err != nil {
		return nil, err
	}
	dir, err := testserver.TempDir("kafka")
	if err != nil {
		return nil, err
	}
	var ports [2]int
	for i := range ports {
		if ports[i], err = testserver.FreePort(); err != nil {
			return nil, err
		}
	}
	if err := writeProperties(dir, ports[0], ports[1], opts); err != nil {
		return nil, err
	}
	if err := os.CopyFS(filepath.Join(dir, "data"), os.DirFS(filepath.Join(installed, "data"))); err != nil {
		return nil, err
	}
	s := &Server{Broker: &Broker{Addr: testserver.Addr(ports[0])}}
	s.Process = testserver.Process{
		Dir: dir, StopSignal: syscall.SIGTERM, KillSignal: syscall.SIGKILL, Ready: s.ready,
		Command: func() *exec.Cmd {
			return exec.Command("java", append(javaFlags(installed, opts), "kafka.Kafka", "server.properties")...)
		},
	}
	return s, s.Start()
}

// ready waits for the broker to list itself, which it does once the controller has let it in.
func (s *Server) ready() error {
	conn, err := net.DialTimeout("tcp", s.Addr, time.Second) // fails at once, where a client would back off
	if err != nil {
		return err
	}
	_ = conn.Close()
	return s.admin(func(a admin) error {
		metadata, err := a.BrokerMetadata(a.ctx)
		if err == nil && len(metadata.Brokers) == 0 {
			return fmt.Errorf("%s lists no broker", s.Addr)
		}
		return err
	})
}
