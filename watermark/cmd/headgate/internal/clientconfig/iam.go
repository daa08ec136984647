package clientconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

const (
	iamMechanism = "AWS_MSK_IAM"
	// renewAhead is how long before their expiry keys are replaced. MSK refuses keys that have nearly expired.
	renewAhead = 2 * time.Minute
)

// brokerRegion finds the region in the name of an MSK broker, provisioned or serverless.
var brokerRegion = regexp.MustCompile(`\.kafka(?:-serverless)?\.([a-z]+(?:-[a-z]+)+-\d+)\.`)

// namesIAMHandler reports whether a file for OAUTHBEARER has AWS's Java library make the token.
func (f File) namesIAMHandler() bool {
	return strings.HasPrefix(f.get("sasl.login.callback.handler.class"), "software.amazon.msk.auth.iam.")
}

// iamTokens signs tokens for MSK. The options are those of sasl.jaas.config, as AWS's Java library names them.
func iamTokens(options map[string]string, brokers []string, timeout time.Duration) (sarama.AccessTokenProvider, error) {
	var region string
	if match := brokerRegion.FindStringSubmatch(strings.ToLower(strings.Join(brokers, ","))); match != nil {
		region = match[1]
	}
	if err := checkAWSFiles(); err != nil {
		return nil, err
	}
	// This reads the environment and AWS's files. Keys are looked for when they are first needed.
	settings, err := config.LoadDefaultConfig(context.Background(),
		config.WithRegion(region),
		config.WithSharedConfigProfile(options["awsProfileName"]),
		config.WithCredentialsCacheOptions(renewEarly))
	if err != nil {
		return nil, fmt.Errorf("cannot read the AWS settings: %w; check awsProfileName in sasl.jaas.config, and AWS_PROFILE", err)
	}
	if settings.Region == "" {
		return nil, errors.New("the AWS region is in no broker's name: set AWS_REGION")
	}
	keys := settings.Credentials
	// Given both, the Java library logs in with the profile.
	if options["awsRoleArn"] != "" && options["awsProfileName"] == "" {
		keys = roleKeys(settings, options)
	}
	return iamSigner{region: settings.Region, keys: keys, timeout: timeout}, nil
}

// iamSigner signs a new token for each login. That is cheap, and a token that it kept could outlive its keys.
type iamSigner struct {
	region  string
	keys    aws.CredentialsProvider
	timeout time.Duration
}

func (s iamSigner) Token() (*sarama.AccessToken, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	token, _, err := signer.GenerateAuthTokenFromCredentialsProvider(ctx, s.region, s.keys)
	if err != nil {
		return nil, fmt.Errorf("cannot get AWS keys: %w; log in to AWS, or check awsProfileName and awsRoleArn in sasl.jaas.config", err)
	}
	return &sarama.AccessToken{Token: token}, nil
}

// renewEarly sets a cache to renew its keys ahead, unless AWS's library has it do so sooner still.
func renewEarly(cache *aws.CredentialsCacheOptions) {
	cache.ExpiryWindow = max(cache.ExpiryWindow, renewAhead)
}

// checkAWSFiles applies a limit to the files that AWS's library would read whole. That library reports a missing one.
func checkAWSFiles() error {
	for _, path := range []string{
		cmp.Or(os.Getenv("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename()),
		cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), config.DefaultSharedCredentialsFilename()),
		os.Getenv("AWS_CA_BUNDLE"),
		os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"),
		os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
	} {
		info, err := os.Stat(path)
		if err != nil || path == os.DevNull {
			continue
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("AWS's file %s is not a plain file", shown(path))
		}
		if err := maxKeyFileSize.Check(info.Size()); err != nil {
			return fmt.Errorf("AWS's file %s: %w", shown(path), err)
		}
	}
	return nil
}

// roleKeys returns the keys of the role in awsRoleArn.
func roleKeys(settings aws.Config, options map[string]string) aws.CredentialsProvider {
	settings.Region = cmp.Or(options["awsStsRegion"], settings.Region)
	if id := options["awsRoleAccessKeyId"]; id != "" {
		settings.Credentials = credentials.NewStaticCredentialsProvider(id, options["awsRoleSecretAccessKey"], options["awsRoleSessionToken"])
	}
	assumed := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(settings), options["awsRoleArn"], func(role *stscreds.AssumeRoleOptions) {
		// The Java library's default, which a role's trust policy may ask for.
		role.RoleSessionName = cmp.Or(options["awsRoleSessionName"], "aws-msk-iam-auth")
		if id := options["awsRoleExternalId"]; id != "" {
			role.ExternalID = &id
		}
	})
	return aws.NewCredentialsCache(assumed, renewEarly)
}
