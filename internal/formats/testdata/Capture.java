import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Base64;
import java.util.Map;
import java.util.Properties;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's PostgreSQL connector with the properties given as arguments, and prints a line
 * for each change: its topic, then in base64 its key as JSON, the key's Avro schema and Avro, its
 * value as JSON with and without the schema, and the value's Avro schema and Avro. A tombstone has no value.
 */
public class Capture {
    static final JsonConverter wrapped = json(true), bare = json(false);
    static final AvroData avro = new AvroData(100);

    public static void main(String[] args) {
        Properties properties = new Properties();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            properties.setProperty(pair[0], pair[1]);
        }
        DebeziumEngine.create(Connect.class).using(properties).notifying(event -> print(event.value())).build().run();
    }

    static JsonConverter json(boolean schemas) {
        JsonConverter converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", schemas), false);
        return converter;
    }

    static void print(SourceRecord change) {
        String topic = change.topic();
        org.apache.avro.Schema keySchema = avro.fromConnectSchema(change.keySchema());
        String line = topic + field(bare.fromConnectData(topic, change.keySchema(), change.key()))
            + field(keySchema.toString().getBytes()) + field(encode(keySchema, avro.fromConnectData(change.keySchema(), change.key())));
        if (change.value() != null) {
            org.apache.avro.Schema schema = avro.fromConnectSchema(change.valueSchema());
            line += field(wrapped.fromConnectData(topic, change.valueSchema(), change.value()))
                + field(bare.fromConnectData(topic, change.valueSchema(), change.value()))
                + field(schema.toString().getBytes())
                + field(encode(schema, avro.fromConnectData(change.valueSchema(), change.value())));
        }
        System.out.println(line);
    }

    static byte[] encode(org.apache.avro.Schema schema, Object value) {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        Encoder encoder = EncoderFactory.get().directBinaryEncoder(out, null);
        try {
            new GenericDatumWriter<Object>(schema).write(value, encoder);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return out.toByteArray();
    }

    static String field(byte[] bytes) {
        return " " + Base64.getEncoder().encodeToString(bytes);
    }
}
