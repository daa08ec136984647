package main

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
)

// clientSecret changes if it is escaped for a URL.
const clientSecret = "hunter2+/=~"

// tokenServer gives client ops signed tokens, whose audience is the first scope.
type tokenServer struct {
	*httptest.Server

	mu       sync.Mutex
	scopes   []string // Of each request that got a token.
	life     int      // In seconds.
	audience string   // The latest request asked for it.
}

func startTokenServer(t *testing.T, serve func(http.Handler) *httptest.Server) *tokenServer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	s := &tokenServer{life: 3600}
	routes := http.NewServeMux()
	encode := base64.RawURLEncoding.EncodeToString
	routes.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "kid": "1", "e": "AQAB", "n": %q}]}`, encode(key.N.Bytes()))
	})
	routes.Handle("POST /moved", http.RedirectHandler("/token", http.StatusTemporaryRedirect))
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "ops" || secret != clientSecret || r.FormValue("grant_type") != "client_credentials" {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "%s is wrong"}`, secret)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.scopes = append(s.scopes, r.FormValue("scope"))
		s.audience = r.FormValue("audience")
		audience, _, _ := strings.Cut(r.FormValue("scope"), " ")
		now := time.Now().Unix()
		signed := encode([]byte(`{"alg": "RS256", "kid": "1"}`)) + "." +
			encode(fmt.Appendf(nil, `{"sub": "ops", "iss": "test", "aud": %q, "iat": %d, "exp": %d}`, audience, now, now+3600))
		sum := sha256.Sum256([]byte(signed))
		signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, sum[:])
		assert.NoError(t, err)
		_, _ = fmt.Fprintf(w, `{"access_token": "%s.%s", "token_type": "Bearer", "expires_in": %d}`, signed, encode(signature), s.life)
	})
	s.Server = serve(routes)
	t.Cleanup(s.Close)
	return s
}

// asked returns the scopes of the requests since the last call.
func (s *tokenServer) asked() (scopes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	scopes = s.scopes
	s.scopes = nil
	return scopes
}

func (s *tokenServer) endpoint() string {
	return "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=" + s.URL + "/token\n"
}

func (s *tokenServer) kcat(scope string) string {
	return s.endpoint() + "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=ops\nsasl.oauthbearer.client.secret=" + clientSecret +
		"\nsasl.oauthbearer.scope=" + scope + "\nsasl.oauthbearer.extensions=logicalCluster=lkc-1,identityPoolId=pool-2\n"
}

func (s *tokenServer) java(scope, options string) string {
	return s.endpoint() + "sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n" +
		"sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required clientId='ops' clientSecret='" + clientSecret +
		"' \\\n  scope='" + scope + "' extension_logicalCluster='lkc-1' extension_identityPoolId='pool-2' " + options + ";\n"
}

func (s *tokenServer) strimzi(scope, options string) string {
	return "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n" +
		"sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n" +
		"sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \\\n" +
		"  oauth.client.id='ops' oauth.client.secret='" + clientSecret + "' oauth.token.endpoint.uri='" + s.URL + "/token' \\\n" +
		"  oauth.scope='" + scope + "' oauth.sasl.extension.logicalCluster=lkc-1 oauth.sasl.extension.identityPoolId=pool-2 " +
		options + " ; // For the team on call.\n"
}

// tokenBroker takes any login with OAUTHBEARER.
type tokenBroker struct{ *fixture }

func newTokenBroker(t *testing.T) *tokenBroker {
	r, brokers := newFaultyFixture(t)
	r.topic("payments", 1)
	r.commit("payments", "graph", 1)
	b := &tokenBroker{fixture: r}
	brokers.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		brokers.KeepControl()
		assert.Equal(t, "OAUTHBEARER", request.(*kmsg.SASLHandshakeRequest).Mechanism)
		return request.ResponseKind(), nil, true
	})
	brokers.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		brokers.KeepControl()
		return request.ResponseKind(), nil, true
	})
	return b
}

func (b *tokenBroker) check(properties string, env ...string) *process {
	return startWith(b.t, env, b.args("check payments%:graph% --command-config "+writeFile(b.t, properties))...)
}

// logIn runs a check that must pass, and returns the token and the extensions of its first login.
func (b *tokenBroker) logIn(properties string, env ...string) (token string, extensions []string) {
	b.t.Helper()
	id := rand.Text()
	b.check("client.id="+id+"\n"+properties, env...).exits(0)
	calls := b.Faulty.Calls(id + "-headgate")
	first := slices.IndexFunc(calls, func(call faulty.Call) bool { return call.Request.Key() == kmsg.SASLAuthenticate.Int16() })
	require.GreaterOrEqual(b.t, first, 0)
	fields := strings.Split(strings.TrimRight(string(calls[first].Request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), "\x01"), "\x01")
	return strings.TrimPrefix(fields[1], "auth=Bearer "), fields[2:]
}

func TestOAuthInEachSpelling(t *testing.T) {
	t.Parallel()
	b := newTokenBroker(t)
	server := startTokenServer(t, httptest.NewServer)
	for name, properties := range map[string]string{
		"librdkafka": server.kcat("kafka read"),
		"Java":       server.java("kafka read", ""),
		"Strimzi":    server.strimzi("kafka read", ""),
		"Java 4.1": server.endpoint() + "sasl.oauthbearer.client.credentials.client.id=ops\nsasl.oauthbearer.client.credentials.client.secret=" + clientSecret +
			"\nsasl.oauthbearer.scope=kafka read\nsasl.jaas.config=a.OAuthBearerLoginModule required extension_logicalCluster=lkc-1 extension_identityPoolId=pool-2;",
	} {
		token, extensions := b.logIn(properties)
		assert.Regexp(t, `^eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+$`, token, name)
		assert.ElementsMatch(t, []string{"logicalCluster=lkc-1", "identityPoolId=pool-2"}, extensions, name)
		assert.Equal(t, []string{"kafka read"}, server.asked(), "%s: one token serves every connection", name)
	}

	b.logIn(server.strimzi("kafka", "oauth.audience=brokers"))
	server.asked()
	assert.Contains(t, b.check(server.strimzi("kafka", "oauth.password.grant.username=ana")).fails(), "oauth.password.grant.username",
		"Strimzi would log in as another user than the client")

	server.mu.Lock()
	assert.Equal(t, "brokers", server.audience)
	server.life = 1
	server.mu.Unlock()
	b.logIn(server.kcat("kafka"))
	assert.Greater(t, len(server.asked()), 1, "a token that is about to expire is replaced")
}

func TestATokenServerWithItsOwnCA(t *testing.T) {
	t.Parallel()
	b := newTokenBroker(t)
	server := startTokenServer(t, httptest.NewTLSServer)
	ca := writeCertificate(t, server.Certificate().Raw)
	assert.Contains(t, b.check(server.kcat("kafka")).fails(), "unknown authority: give its CA as https.ca.location")
	b.logIn(server.kcat("kafka") + "https.ca.location=" + ca)
	b.logIn(server.java("kafka", "ssl.truststore.type=PEM ssl.truststore.location='"+ca+"'"))
	b.logIn(server.strimzi("kafka", "oauth.ssl.truststore.type=PEM oauth.ssl.truststore.location='"+ca+"'"))
}

func writeCertificate(t *testing.T, der []byte) string {
	return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

func TestATokenServerThatGivesNoTokenIsNamed(t *testing.T) {
	t.Parallel()
	b := newTokenBroker(t)
	server := startTokenServer(t, httptest.NewServer)
	const endpoint = "sasl.oauthbearer.token.endpoint.url="
	for property, cause := range map[string]string{
		"sasl.oauthbearer.client.secret=hunter22": "401 Unauthorized invalid_client ... is wrong; check the client's ID",
		"sasl.oauthbearer.header.urlencode=true":  "401 Unauthorized",
		endpoint + server.URL + "/moved":          "307 Temporary Redirect",
		endpoint + "http://" + silentAddress(t).Addr().String() + "/?key=hunter2\nrequest.timeout.ms=100": "no answer within 200ms",
	} {
		message := b.check(server.kcat("kafka") + property).fails()
		assert.Contains(t, message, "cannot get an OAuth token from 127.0.0.1:")
		assert.Contains(t, message, cause)
		assert.NotContains(t, message, "hunter2")
	}
}
