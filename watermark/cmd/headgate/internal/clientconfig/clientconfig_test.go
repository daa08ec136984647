package clientconfig_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/clientconfig"
)

// Keys and certificates are tried against Apache Kafka, by the command's TestApache.

type login struct {
	brokers                   string
	tls                       bool
	mechanism, user, password string
}

func load(t *testing.T, text string) (login, error) {
	path := filepath.Join(t.TempDir(), "client.properties")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	file, err := clientconfig.Load(path)
	if err != nil {
		return login{}, err
	}
	config := sarama.NewConfig()
	if err := file.Apply(config, nil, time.Second); err != nil {
		return login{}, err
	}
	brokers, err := file.BootstrapServers()
	if err == nil {
		_, err = file.RequestTimeout()
	}
	sasl := config.Net.SASL
	got := login{brokers, config.Net.TLS.Enable, string(sasl.Mechanism), sasl.User, sasl.Password}
	return got, cmp.Or(err, config.Validate())
}

var files = map[string]struct {
	text string
	want login
}{
	"librdkafka, from a console": {`bootstrap.servers=kafka.example:9092
security.protocol=SASL_SSL
sasl.mechanisms=PLAIN
sasl.username=KEY7
sasl.password=cflt+a/b==

# Keys that are for others.
session.timeout.ms=45000
basic.auth.user.info={{ SR_API_KEY }}:{{ SR_API_SECRET }}`,
		login{"kafka.example:9092", true, "PLAIN", "KEY7", "cflt+a/b=="}},

	"kcat, with no escapes": {`security.protocol=sasl_plaintext
metadata.broker.list=a.example:1,b.example:2
sasl.mechanism=SCRAM-SHA-256
sasl.password=a\b\u12#!${HOME} c\
sasl.username=ops`,
		login{"a.example:1,b.example:2", false, "SCRAM-SHA-256", "ops", `a\b\u12#!${HOME} c\`}},

	"Java, with single quotes": {`security.protocol=SASL_SSL
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule   required username='KEY7'   password='cflt+a/b==';
sasl.mechanism=PLAIN
client.dns.lookup=use_all_dns_ips`,
		login{"", true, "PLAIN", "KEY7", "cflt+a/b=="}},

	"Java, on continued lines": {`security.protocol = SASL_SSL
sasl.mechanism : SCRAM-SHA-512
! A comment.
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="ops" \
    password="a\\"b\\\\c username='x'\u00e9";`,
		login{"", true, "SCRAM-SHA-512", "ops", `a"b\c username='x'é`}},

	"Java, with a connection string": {`sasl.mechanism=PLAIN
security.protocol=SASL_SSL
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="$ConnectionString" password="Endpoint=sb://ns.example/;SharedAccessKeyName=Root;SharedAccessKey=a+b=";`,
		login{"", true, "PLAIN", "$ConnectionString", "Endpoint=sb://ns.example/;SharedAccessKeyName=Root;SharedAccessKey=a+b="}},

	"Java's Properties.store": {`#Mon Jan 05 10:00:00 UTC 2026
bootstrap.servers=kafka.example\:9093
security.protocol=SSL`,
		login{"kafka.example:9093", true, "", "", ""}},

	"Java's Properties.store, with a login": {`security.protocol=SASL_PLAINTEXT
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username\=ops password\="a\:b\#";`,
		login{"", false, "PLAIN", "ops", "a:b#"}},

	"Java, with the environment": {`config.providers = file, vars
config.providers.vars.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.vars.param.allowlist.pattern=TEST_.*
bootstrap.servers=${vars:TEST_HOST}:9092,${vars::TEST_HOST}:9093
security.protocol=SASL_PLAINTEXT
sasl.mechanism=PLAIN
sasl.jaas.config=a.PlainLoginModule required username="ops" password="${vars:TEST_PASSWORD}";
ssl.keystore.password=${file:/plain/text/needs:none}
basic.auth.user.info=${file:/for/the/registry:login}`,
		login{"kafka.example:9092,kafka.example:9093", false, "PLAIN", "ops", "a=${vars:TEST_HOST}$1"}},

	"a store that plain text doesn't use": {"ssl.truststore.location=missing.jks\nssl.keystore.password", login{}},
	"nothing":                             {"", login{}},
}

func TestFilesAsToolsWriteAndEditorsSaveThem(t *testing.T) {
	t.Setenv("TEST_HOST", "kafka.example")
	t.Setenv("TEST_PASSWORD", "a=${vars:TEST_HOST}$1")
	for name, file := range files {
		windows := strings.ReplaceAll(file.text+"\n", "\n", "\r\n")
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		require.NoError(t, err)
		for saved, text := range map[string]string{
			"as it is":   file.text,
			"on Windows": windows,
			"with a BOM": "\ufeff" + file.text,
			"as UTF-16":  utf16,
			"indented":   "\n  " + strings.ReplaceAll(file.text, "\n", "\n\t") + " \n\n",
		} {
			got, err := load(t, text)
			if assert.NoError(t, err, "%s, %s", name, saved) {
				assert.Equal(t, file.want, got, "%s, %s", name, saved)
			}
		}
	}
}

func TestARefusalSaysWhatToDoAndHasNoSecret(t *testing.T) {
	t.Setenv("TEST_SECRET", "hunter2")
	t.Setenv("TEST_LONG", strings.Repeat("x", 100_000))
	long := strings.Repeat("x", 900_000)
	const (
		env      = "config.providers=env\nconfig.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n"
		oauth    = "security.protocol=SASL_SSL\nsasl.mechanisms=OAUTHBEARER\nsasl.oauthbearer.client.secret=hunter2\n"
		endpoint = "sasl.oauthbearer.token.endpoint.url=https://login.example/token\n"
		sasl     = "security.protocol=SASL_SSL\n"
		plain    = sasl + "sasl.mechanism=PLAIN\n"
		jaas     = plain + "sasl.jaas.config=a.PlainLoginModule required "
		ssl      = "security.protocol=SSL\nssl.key.password=hunter2\nssl.truststore.password=hunter2\n"
	)
	for _, c := range [][2]string{
		{"security.protocol=TLS", `"TLS": use PLAINTEXT, SSL,`},
		{"security.protocol=SASL_SSL sasl.password=hunter2", "use PLAINTEXT, SSL,"},
		{sasl + "sasl.password=hunter2", "means GSSAPI, and that is not supported: set it to PLAIN"},
		{sasl + "sasl.mechanism=GSSAPI", `"GSSAPI" is not supported: ask for a login with PLAIN,`},
		{oauth, "client credentials only: set sasl.oauthbearer.token.endpoint.url"},
		{oauth + "sasl.oauthbearer.token.endpoint.url=file:///token", "client credentials only: set sasl.oauthbearer.token.endpoint.url"},
		{oauth + endpoint, "client credentials only: set sasl.oauthbearer.client.id"},
		{oauth + endpoint + "sasl.oauthbearer.client.id=ops\nsasl.oauthbearer.extensions=hunter2", "expected name=value"},
		{plain + "sasl.jaas.config=${secrets:kafka/ops:sasl.jaas.config}\nconfig.providers=secrets", "sasl.jaas.config has a ${secrets:...} placeholder, and only"},
		{plain + "sasl.jaas.config=${secrets:kafka/ops:sasl.jaas.config}", "write the value in the file, or write ${env:NAME}"},
		{plain + "sasl.username=ops\nsasl.password=${env:TEST_SECRET}", "doesn't set up that provider: add config.providers=env"},
		{env + "security.protocol=${env:TEST_UNSET}", `security.protocol takes the environment variable "TEST_UNSET", which is not set`},
		{env + "client.id=${env:TEST_SECRET}\nconfig.providers.env.param.allowlist.pattern=TEST", "allowlist.pattern doesn't allow"},
		{env + "config.providers.env.param.allowlist.pattern=(?!A)", "is no regular expression"},
		{ssl + "ssl.truststore.location=${dir:/certs:ca}", "ssl.truststore.location has a ${dir:...} placeholder"},
		{"request.timeout.ms=${file:a:b}", "request.timeout.ms has a ${file:...} placeholder"},
		{"request.timeout.ms=30s", "give a whole number of milliseconds"},
		{"security.protocol=" + long, "use PLAINTEXT, SSL,"},
		{sasl + "sasl.mechanism=" + long, "is not supported"},
		{ssl + "ssl.ca.location=" + long, "too long"},
		{"ssl." + long + "=${" + "a:b}\n" + ssl, "placeholder"},
		{"security.protocol=" + long + long, "larger than the limit of 1 MB"},
		{env + "a=" + strings.Repeat("${env:TEST_LONG}", 50_000), "larger than the limit of 1 MB"},
		{ssl + "ssl.ca.location=/dev/zero", "larger than the limit of 10 MB"},
		{plain + "sasl.password=hunter2", "the login is incomplete: set sasl.username"},
		{jaas + `username="ops" password="hunter2;`, "sasl.jaas.config can't be read: expected"},
		{jaas + "\nusername=\"ops\"\npassword=\"hunter2\";", "the login is incomplete"},
		{jaas + `username="id" password="hunter2" tokenauth="true";`, "delegation token"},
		{jaas + `username="ops" password="${file:/secrets:hunter2}";` + "\nconfig.providers=file", "config.providers"},
		{jaas + `username="ops" password="\uhunter2";`, "Line 3: invalid unicode"},
		{ssl + "ssl.truststore.location=client.truststore.jks", `ssl.truststore.location "client.truststore.jks": no such file`},
		{ssl + "ssl.keystore.type=PKCS12\nssl.keystore.location=jaas.go", "is not PEM or JKS, and can't be read as PKCS12"},
		{ssl + "ssl.truststore.type=PEM\nssl.truststore.location=ca.pem", `ssl.truststore.location "ca.pem": no such file`},
		{ssl + `ssl.ca.location=C:\users\ca.pem`, `ssl.ca.location "C:\\users\\ca.pem": no such file`},
		{ssl + "ssl.ca.location=clientconfig.go", "has no PEM text"},
		{ssl + "ssl.ca.pem=hunter2", "ssl.ca.pem has no valid certificate"},
		{ssl + "ssl.key.pem=hunter2", "has no certificate beside it"},
		{ssl + "ssl.certificate.location=client.pem", "has no key beside it"},
		{ssl + "ssl.certificate.pem=x\nssl.key.location=-----BEGIN PRIVATE KEY-----hunter2", "give it the path of a file"},
	} {
		_, err := load(t, c[0])
		if assert.ErrorContains(t, err, c[1], "%.300s", c[0]) {
			assert.Less(t, len(err.Error()), 600)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}
