package clientconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	"golang.org/x/oauth2"
)

const iamMechanism = "AWS_MSK_IAM"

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
	// This reads the environment and AWS's files. Keys are looked for when they are first needed.
	settings, err := config.LoadDefaultConfig(context.Background(), config.WithRegion(region), config.WithSharedConfigProfile(options["awsProfileName"]))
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
	return newTokens(func() (*oauth2.Token, error) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		token, expiry, err := signer.GenerateAuthTokenFromCredentialsProvider(ctx, settings.Region, keys)
		if err != nil {
			return nil, fmt.Errorf("cannot get AWS keys: %w; log in to AWS, or check awsProfileName and awsRoleArn in sasl.jaas.config", err)
		}
		// The keys that signed it may expire sooner than it does, and it is cheap to sign again.
		return &oauth2.Token{AccessToken: token, Expiry: time.UnixMilli(min(expiry, time.Now().Add(unstatedLife).UnixMilli()))}, nil
	}, nil), nil
}

func roleKeys(settings aws.Config, options map[string]string) aws.CredentialsProvider {
	settings.Region = cmp.Or(options["awsStsRegion"], settings.Region)
	if id := options["awsRoleAccessKeyId"]; id != "" {
		settings.Credentials = credentials.NewStaticCredentialsProvider(id, options["awsRoleSecretAccessKey"], options["awsRoleSessionToken"])
	}
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(settings), options["awsRoleArn"], func(role *stscreds.AssumeRoleOptions) {
		// The Java library's default, which a role's trust policy may ask for.
		role.RoleSessionName = cmp.Or(options["awsRoleSessionName"], "aws-msk-iam-auth")
		if id := options["awsRoleExternalId"]; id != "" {
			role.ExternalID = &id
		}
	}))
}
