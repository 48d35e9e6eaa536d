import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.*;
import java.util.*;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.avro.*;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.file.*;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;
import org.apache.avro.util.RandomData;

/**
 * Writes Avro with Apache's library into a folder. For the sample, and for each line of the
 * folder's file "schemas", NAME.avro is a container, NAME.hex has each record alone, and
 * NAME.json has the values that were written.
 */
public class Reference {
    static final GenericData model = new GenericData();
    static final String[] codecs = {"null", "deflate", "snappy", "zstandard", "bzip2", "xz"};

    public static void main(String[] args) throws IOException {
        Path dir = Path.of(args[0]);
        int n = 0;
        for (String line : Files.readAllLines(dir.resolve("schemas"))) {
            Schema schema = new Schema.Parser().parse(line);
            List<Object> records = new ArrayList<>();
            new RandomData(schema, 20, (long) n).forEach(records::add);
            write(dir, "" + n, schema, codecs[n % codecs.length], records);
            new ObjectMapper().writeValue(dir.resolve(n++ + ".json").toFile(), plain(records));
        }
        for (Conversion<?> conversion : List.of(
                new Conversions.DecimalConversion(), new Conversions.BigDecimalConversion(), new Conversions.UUIDConversion(),
                new TimeConversions.DateConversion(), new TimeConversions.TimeMicrosConversion(),
                new TimeConversions.TimestampMicrosConversion(), new TimeConversions.LocalTimestampMillisConversion())) {
            model.addLogicalTypeConversion(conversion);
        }
        Schema schema = new Schema.Parser().parse(Path.of("testdata", "sample.avsc").toFile());
        write(dir, "sample", schema, "deflate", sample(schema));
    }

    static List<Object> sample(Schema schema) {
        UUID uid = UUID.fromString("00112233-4455-6677-8899-aabbccddeeff");
        Object place = record(schema.getField("place").schema().getTypes().get(1), "Oslo", 150);
        Schema kind = schema.getField("kind").schema();
        return List.of(
            record(schema, Long.MIN_VALUE, true, 0.1f, "é", ByteBuffer.wrap(new byte[] {0, -1}), new GenericData.EnumSymbol(kind, "REFUND"),
                new BigDecimal("-19.99"), new BigDecimal("-1234567890123456789012345678.0123456789"), new BigDecimal("-0.00125"), uid, uid,
                LocalDate.parse("1955-03-09"), LocalTime.parse("23:59:59.999999"), Instant.parse("1969-12-31T23:59:59.000001Z"),
                LocalDateTime.parse("2024-06-15T10:00:00.123"), List.of("a", ""), Map.of("k", -1), place, 7L),
            record(schema, 2L, false, 0f, null, ByteBuffer.allocate(0), new GenericData.EnumSymbol(kind, "SALE"),
                new BigDecimal("0.00"), new BigDecimal("0.0000000001"), new BigDecimal("12E+3"), uid, uid,
                LocalDate.parse("2100-01-01"), LocalTime.MIDNIGHT, Instant.parse("2200-01-01T00:00:00Z"),
                LocalDateTime.parse("1970-01-01T00:00"), List.of(), Map.of(), null, "seven"));
    }

    static Object record(Schema schema, Object... values) {
        GenericRecord record = new GenericData.Record(schema);
        for (int i = 0; i < values.length; i++) {
            record.put(i, values[i]);
        }
        return record;
    }

    static void write(Path dir, String name, Schema schema, String codec, List<Object> records) throws IOException {
        DatumWriter<Object> writer = new GenericDatumWriter<>(schema, model);
        List<String> lines = new ArrayList<>();
        try (DataFileWriter<Object> file = new DataFileWriter<>(writer)) {
            file.setCodec(CodecFactory.fromString(codec)).setSyncInterval(500).create(schema, dir.resolve(name + ".avro").toFile());
            for (Object record : records) {
                file.append(record);
                ByteArrayOutputStream out = new ByteArrayOutputStream();
                // This encoder gives the blocks of arrays and maps their sizes, which the file's does not.
                Encoder encoder = new EncoderFactory().configureBlockSize(64).blockingBinaryEncoder(out, null);
                writer.write(record, encoder);
                encoder.flush();
                lines.add(HexFormat.of().formatHex(out.toByteArray()));
            }
        }
        Files.write(dir.resolve(name + ".hex"), lines);
    }

    static Object plain(Object value) {
        Map<String, Object> object = new HashMap<>();
        if (value instanceof GenericRecord record) {
            record.getSchema().getFields().forEach(field -> object.put(field.name(), plain(record.get(field.pos()))));
            return object;
        } else if (value instanceof Map<?, ?> map) {
            map.forEach((key, inner) -> object.put(key.toString(), plain(inner)));
            return object;
        } else if (value instanceof List<?> list) {
            return list.stream().map(Reference::plain).toList();
        } else if (value instanceof ByteBuffer buffer) {
            return "\\x" + HexFormat.of().formatHex(buffer.array(), buffer.position(), buffer.limit());
        } else if (value instanceof GenericFixed fixed) {
            return "\\x" + HexFormat.of().formatHex(fixed.bytes());
        }
        return value == null || value instanceof Number || value instanceof Boolean ? value : value.toString();
    }
}
