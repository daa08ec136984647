package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/clientconfig"
)

// All keys here are made up. No test reaches AWS: the lookup of instance metadata is off, and every endpoint is a fakeAWS.

const (
	iamModule = "sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required "
	iamLogin  = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=AWS_MSK_IAM\n" +
		"sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler\n" + iamModule
	iamRole = `awsRoleArn="arn:aws:iam::000000000000:role/oncall" `
)

// fakeAWS lets anyone assume the role oncall.
type fakeAWS struct {
	env []string

	mu       sync.Mutex
	requests []*http.Request
	life     time.Duration // The role's keys last so long.
}

func startFakeAWS(t *testing.T) *fakeAWS {
	a := &fakeAWS{life: time.Hour}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.requests = append(a.requests, r)
		assert.Equal(t, "AssumeRole", r.FormValue("Action"), "nothing may ask for an instance's metadata: %s", r.URL)
		if !strings.HasSuffix(r.FormValue("RoleArn"), "/oncall") {
			http.Error(w, `<ErrorResponse><Error><Code>AccessDenied</Code><Message>no such role</Message></Error></ErrorResponse>`, http.StatusForbidden)
			return
		}
		_, _ = fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>hunter2-role</SecretAccessKey>
			<SessionToken>session</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			time.Now().Add(a.life).UTC().Format(time.RFC3339))
	}))
	t.Cleanup(server.Close)
	a.env = []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + server.URL,
		"AWS_ENDPOINT_URL=" + server.URL, "AWS_ENDPOINT_URL_STS=" + server.URL,
		"AWS_ACCESS_KEY_ID=ENV", "AWS_SECRET_ACCESS_KEY=hunter2-env", "AWS_REGION=eu-north-1",
		"AWS_SHARED_CREDENTIALS_FILE=" + writeFile(t, "[ops]\naws_access_key_id=PROFILE\naws_secret_access_key=hunter2-profile\n"),
		"AWS_CONFIG_FILE=" + writeFile(t, "[profile ops]\nregion=ca-west-1\n"+
			"[profile oncall]\nsource_profile=ops\nrole_arn=arn:aws:iam::000000000000:role/oncall\n"),
	}
	return a
}

func (a *fakeAWS) with(env ...string) []string { return slices.Concat(a.env, env) }

// asked returns the requests since the last call.
func (a *fakeAWS) asked() (requests []*http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	requests = a.requests
	a.requests = nil
	return requests
}

// assertSigned checks a token as MSK would, by AWS's Signature Version 4, and returns its parameters.
func assertSigned(t *testing.T, token, keyID, region string) url.Values {
	t.Helper()
	decoded, err := base64.RawURLEncoding.DecodeString(token)
	require.NoError(t, err)
	address, err := url.Parse(string(decoded))
	require.NoError(t, err)
	query := address.Query()
	assert.Equal(t, "kafka-cluster:Connect", query.Get("Action"))
	scope := fmt.Sprintf("%.8s/%s/kafka-cluster/aws4_request", query.Get("X-Amz-Date"), region)
	assert.Equal(t, keyID+"/"+scope, query.Get("X-Amz-Credential"))

	signature := query.Get("X-Amz-Signature")
	query.Del("X-Amz-Signature")
	query.Del("User-Agent")
	request := fmt.Appendf(nil, "GET\n/\n%s\nhost:kafka.%s.amazonaws.com\n\nhost\n%x", query.Encode(), region, sha256.Sum256(nil))
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", query.Get("X-Amz-Date"), scope, sha256.Sum256(request))
	sum := []byte("AWS4hunter2-" + strings.ToLower(keyID))
	for _, part := range append(strings.Split(scope, "/"), text) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(part))
		sum = mac.Sum(nil)
	}
	assert.Equal(t, fmt.Sprintf("%x", sum), signature)
	return query
}

func TestIAMWithKeysOfTheEnvironmentOrOfAProfile(t *testing.T) {
	t.Parallel()
	b := newTokenBroker(t)
	aws := startFakeAWS(t)
	const asOAuth = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n" +
		"sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler\n" +
		"sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
	for _, c := range []struct {
		properties    string
		env           []string
		keyID, region string
	}{
		{iamLogin + ";", nil, "ENV", "eu-north-1"},
		{asOAuth, nil, "ENV", "eu-north-1"},
		{iamLogin + ";", []string{"AWS_REGION=", "AWS_DEFAULT_REGION=sa-east-1"}, "ENV", "sa-east-1"},
		{iamLogin + `awsProfileName="ops";`, nil, "PROFILE", "eu-north-1"},
		{iamLogin + iamRole + `awsProfileName="ops";`, []string{"AWS_REGION="}, "PROFILE", "ca-west-1"},
	} {
		token, _ := b.logIn(c.properties, aws.with(c.env...)...)
		assertSigned(t, token, c.keyID, c.region)
	}
	assert.Empty(t, aws.asked())
}

func TestIAMWithARole(t *testing.T) {
	t.Parallel()
	b := newTokenBroker(t)
	aws := startFakeAWS(t)
	for options, want := range map[string]struct{ signer, session, externalID string }{
		"": {`ENV/\d+/eu-north-1/sts`, "aws-msk-iam-auth", ""},
		`awsRoleSessionName=ana awsRoleExternalId=x7 awsStsRegion=us-west-2 awsRoleAccessKeyId=OWN awsRoleSecretAccessKey=hunter2`: {`OWN/\d+/us-west-2/sts`, "ana", "x7"},
	} {
		token, _ := b.logIn(iamLogin+iamRole+options+";", aws.env...)
		assert.Equal(t, "session", assertSigned(t, token, "ROLE", "eu-north-1").Get("X-Amz-Security-Token"))
		requests := aws.asked()
		require.Len(t, requests, 1, "the role is assumed once for all connections")
		assert.Regexp(t, want.signer, requests[0].Header.Get("Authorization"))
		assert.Equal(t, want.session, requests[0].Form.Get("RoleSessionName"))
		assert.Equal(t, want.externalID, requests[0].Form.Get("ExternalId"))
	}
}

func TestIAMNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	b := newTokenBroker(t)
	aws := startFakeAWS(t)
	for cause, p := range map[string]*process{
		"set AWS_REGION":                      b.check(iamLogin+";", aws.with("AWS_REGION=")...),
		"cannot get AWS keys.*log in to AWS":  b.check(iamLogin+";", aws.with("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=")...),
		"profile, nobody.*awsProfileName":     b.check(iamLogin+"awsProfileName=nobody;", aws.env...),
		"AccessDenied: no such role.*RoleArn": b.check(iamLogin+`awsRoleArn="arn:aws:iam::000000000000:role/other";`, aws.env...),
	} {
		message := p.fails()
		assert.Regexp(t, cause, message)
		assert.NotContains(t, message, "hunter2")
	}
}

// useFakeAWS is for a test that signs in its own process. It leaves that no other way to get keys.
func useFakeAWS(t *testing.T) *fakeAWS {
	t.Setenv("HOME", t.TempDir())
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	aws := startFakeAWS(t)
	for _, variable := range aws.env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return aws
}

func TestIAMRenewsKeysTwoMinutesAhead(t *testing.T) {
	aws := useFakeAWS(t)
	for _, options := range []string{iamRole, "awsProfileName=oncall"} {
		for life, requests := range map[time.Duration]int{115 * time.Second: 2, 3 * time.Minute: 1} {
			aws.mu.Lock()
			aws.life = life
			aws.mu.Unlock()
			file, err := clientconfig.Load(writeFile(t, iamLogin+options+";"))
			require.NoError(t, err)
			config := sarama.NewConfig()
			require.NoError(t, file.Apply(config, nil, time.Minute))
			for range 2 {
				_, err := config.Net.SASL.TokenProvider.Token()
				require.NoError(t, err)
			}
			assert.Len(t, aws.asked(), requests, "%s, with keys for %s", options, life)
		}
	}
}

func TestIAMTakesTheRegionFromABrokersName(t *testing.T) {
	useFakeAWS(t)
	file, err := clientconfig.Load(writeFile(t, iamLogin+";"))
	require.NoError(t, err)
	for broker, region := range map[string]string{
		"b-1.kafka.abc123.c2.kafka.eu-west-1.amazonaws.com:9098":           "eu-west-1",
		"boot-abc123.c1.kafka-serverless.us-gov-west-1.amazonaws.com:9098": "us-gov-west-1",
		"b-2.payments.abc123.c3.kafka.cn-north-1.amazonaws.com.cn:9098":    "cn-north-1",
		"kafka.internal.example:9098":                                      "eu-north-1",
	} {
		config := sarama.NewConfig()
		require.NoError(t, file.Apply(config, []string{broker}, time.Second))
		token, err := config.Net.SASL.TokenProvider.Token()
		require.NoError(t, err)
		assertSigned(t, token.Token, "ENV", region)
	}
}
