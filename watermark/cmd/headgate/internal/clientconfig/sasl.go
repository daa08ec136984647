package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

const mechanisms = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM"

const otherLogin = "ask for a login with " + mechanisms + ", or for a client certificate"

// applySASL sets the config's mechanism and login.
func (f File) applySASL(config *sarama.Config, brokers []string, timeout time.Duration) error {
	if err := f.filled("sasl."); err != nil {
		return err
	}
	options, err := jaasOptions(f.get("sasl.jaas.config"))
	if err != nil {
		return err
	}
	sasl := &config.Net.SASL
	key := f.first("sasl.mechanism", "sasl.mechanisms")
	sasl.Enable = true
	sasl.Mechanism = sarama.SASLMechanism(strings.ToUpper(f.get(key)))
	switch sasl.Mechanism {
	case sarama.SASLTypePlaintext:
	case sarama.SASLTypeSCRAMSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case sarama.SASLTypeSCRAMSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	case sarama.SASLTypeOAuth, iamMechanism:
		if sasl.Mechanism == iamMechanism || f.namesIAMHandler() {
			sasl.TokenProvider, err = iamTokens(options, brokers, timeout)
		} else {
			sasl.TokenProvider, err = f.oauthTokens(options, timeout)
		}
		sasl.Mechanism = sarama.SASLTypeOAuth // MSK takes an IAM login this way too.
		return err
	case "":
		return errors.New("sasl.mechanism is not set, which means GSSAPI, and that is not supported: set it to " + mechanisms)
	default:
		return fmt.Errorf("%s %s is not supported: %s", key, shown(f.get(key)), otherLogin)
	}

	sasl.User = cmp.Or(options["username"], f.get("sasl.username"))
	sasl.Password = cmp.Or(options["password"], f.get("sasl.password"))
	switch {
	case strings.EqualFold(options["tokenauth"], "true"):
		return errors.New("sasl.jaas.config has a delegation token, which is not supported: " + otherLogin)
	case sasl.User == "" || sasl.Password == "":
		return errors.New("the login is incomplete: set sasl.username and sasl.password, or username and password in sasl.jaas.config")
	}
	return nil
}

// scramClient is the SCRAM exchange, which sarama leaves to its user.
type scramClient struct {
	*scram.ClientConversation

	hash scram.HashGeneratorFcn
}

// Begin takes the password as it is, since Kafka stores it without SASLprep.
func (c *scramClient) Begin(user, password, authorizationID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authorizationID)
	if err != nil {
		return err
	}
	c.ClientConversation = client.NewConversation()
	return nil
}
