package clientconfig

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	tokenEndpoint         = "sasl.oauthbearer.token.endpoint.url"
	clientCredentialsOnly = "OAUTHBEARER is supported with client credentials only"
)

// unstatedLife is how long a token is used if its server doesn't say.
const unstatedLife = time.Minute

// oauthTokens gets tokens with client credentials. The options are those of sasl.jaas.config.
func (f File) oauthTokens(options map[string]string, timeout time.Duration) (sarama.AccessTokenProvider, error) {
	options, err := withStrimziOptions(options)
	if err != nil {
		return nil, err
	}
	config := clientcredentials.Config{
		TokenURL:     cmp.Or(f.get(tokenEndpoint), options["oauth.token.endpoint.uri"]),
		ClientID:     cmp.Or(f.get("sasl.oauthbearer.client.credentials.client.id"), options["clientId"], f.get("sasl.oauthbearer.client.id")),
		ClientSecret: cmp.Or(f.get("sasl.oauthbearer.client.credentials.client.secret"), options["clientSecret"], f.get("sasl.oauthbearer.client.secret")),
		Scopes:       strings.Fields(cmp.Or(f.get("sasl.oauthbearer.scope"), options["scope"])),
		AuthStyle:    oauth2.AuthStyleInHeader,
	}
	if audience := options["oauth.audience"]; audience != "" {
		config.EndpointParams = url.Values{"audience": {audience}}
	}
	endpoint, err := url.Parse(config.TokenURL)
	isHTTP := err == nil && (endpoint.Scheme == "https" || endpoint.Scheme == "http")
	switch {
	case !isHTTP:
		return nil, errors.New(clientCredentialsOnly + ": set " + tokenEndpoint + ", or Strimzi's oauth.token.endpoint.uri, to the token server's https:// address")
	case config.ClientID == "" || config.ClientSecret == "":
		return nil, errors.New(clientCredentialsOnly + ": set sasl.oauthbearer.client.id and " +
			"sasl.oauthbearer.client.secret, or clientId and clientSecret in sasl.jaas.config (for Strimzi, oauth.client.id and oauth.client.secret)")
	}
	extensions, err := f.extensions(options)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, err = f.tokenServerTLS(options)
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport: transport,
		// The secret is for this address alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if !strings.EqualFold(f.get("sasl.oauthbearer.header.urlencode"), "true") {
		client.Transport = unescapedLogin{transport, config.ClientID, config.ClientSecret}
	}
	return newTokens(func() (*oauth2.Token, error) {
		ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("no answer within %s", timeout))
		defer cancel()
		token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err != nil {
			cause := cmp.Or(context.Cause(ctx), explainTokenError(err, config.ClientSecret))
			return nil, fmt.Errorf("cannot get an OAuth token from %s: %w", endpoint.Host, cause)
		}
		if token.Expiry.IsZero() {
			token.Expiry = time.Now().Add(unstatedLife)
		}
		return token, nil
	}, extensions), nil
}

// extensions returns what the broker is told beside the token, such as Confluent Cloud's logicalCluster.
func (f File) extensions(options map[string]string) (map[string]string, error) {
	const key = "sasl.oauthbearer.extensions"
	extensions := map[string]string{}
	for pair := range strings.FieldsFuncSeq(f.get(key), func(r rune) bool { return r == ',' }) {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, errors.New(key + " can't be read: expected name=value,name=value")
		}
		extensions[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	for option, value := range options {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	return extensions, nil
}

// tokenServerTLS returns the TLS config for the token server, which is apart from the
// brokers' config. Java has its settings among the options, and librdkafka has keys for its CA.
func (f File) tokenServerTLS(options map[string]string) (*tls.Config, error) {
	config, err := File{values: options}.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("in sasl.jaas.config: %w", err)
	}
	if err := f.filled("https.ca."); err != nil {
		return nil, err
	}
	if config.RootCAs == nil {
		config.RootCAs, err = f.roots("https.ca.pem", "https.ca.location")
	}
	return config, err
}

// explainTokenError leaves out the server's page and the URL's query, which may have a secret.
func explainTokenError(err error, secret string) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		hidden := strings.NewReplacer(secret, "...", url.QueryEscape(secret), "...")
		cause := strings.Fields(refusal.Response.Status + " " + refusal.ErrorCode + " " + hidden.Replace(refusal.ErrorDescription))
		return fmt.Errorf("it answers %.300s; check the client's ID, secret and scope, and the token server's address", strings.Join(cause, " "))
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return errors.New("its certificate is from an unknown authority: give its CA as https.ca.location, or as " + trustStore + " inside sasl.jaas.config")
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// unescapedLogin sends the ID and the secret as they are, as Kafka's clients do. The oauth2 package always escapes them.
type unescapedLogin struct {
	next       http.RoundTripper
	id, secret string
}

func (l unescapedLogin) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.SetBasicAuth(l.id, l.secret)
	return l.next.RoundTrip(request)
}

// tokens gives every connection the same token, until that is about to expire.
type tokens struct {
	source     oauth2.TokenSource
	extensions map[string]string
}

// newToken gets a token that has an expiry.
type newToken func() (*oauth2.Token, error)

func (n newToken) Token() (*oauth2.Token, error) { return n() }

func newTokens(source newToken, extensions map[string]string) tokens {
	return tokens{oauth2.ReuseTokenSource(nil, source), extensions}
}

func (t tokens) Token() (*sarama.AccessToken, error) {
	token, err := t.source.Token()
	if err != nil {
		return nil, err
	}
	return &sarama.AccessToken{Token: token.AccessToken, Extensions: t.extensions}, nil
}
