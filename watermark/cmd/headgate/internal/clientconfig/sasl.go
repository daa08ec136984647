package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

const otherLogin = "ask for a PLAIN or SCRAM user, or a client certificate, that has the Describe right on the topics and groups"

func (f File) applySASL(config *sarama.Config) error {
	sasl := &config.Net.SASL
	key := f.first("sasl.mechanism", "sasl.mechanisms")
	sasl.Enable, sasl.Mechanism = true, sarama.SASLMechanism(strings.ToUpper(f.get(key)))
	switch sasl.Mechanism {
	case sarama.SASLTypePlaintext:
	case sarama.SASLTypeSCRAMSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case sarama.SASLTypeSCRAMSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	case "":
		return errors.New("sasl.mechanism is not set, which means GSSAPI, and that is not supported: set it to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	default:
		return fmt.Errorf("%s %s is not supported, only PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512: %s", key, shown(f.get(key)), otherLogin)
	}

	options, err := jaasOptions(f.get("sasl.jaas.config"))
	if err != nil {
		return err
	}
	sasl.User, sasl.Password = cmp.Or(options["username"], f.get("sasl.username")), cmp.Or(options["password"], f.get("sasl.password"))
	switch {
	case strings.EqualFold(options["tokenauth"], "true"):
		return errors.New("sasl.jaas.config has a delegation token, which is not supported: " + otherLogin)
	case sasl.User == "" || sasl.Password == "":
		return errors.New("the login is incomplete: set sasl.username and sasl.password, or username and password in sasl.jaas.config")
	case f.has("config.providers") && strings.Contains(sasl.User+sasl.Password, "${"):
		return errors.New("the login comes from config.providers, which are not supported: write it in the file")
	}
	return nil
}

const jaasOption = `([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`

var (
	jaasOptionPattern = regexp.MustCompile(jaasOption)
	jaasEntryPattern  = regexp.MustCompile(`^[\w.$]+\s+(?i:required|requisite|sufficient|optional)(?:\s*` + jaasOption + `)*\s*;?$`)
	jaasEscapes       = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", `\`, "")
)

// jaasOptions returns the options of a JAAS login module, or none if the entry is empty.
func jaasOptions(entry string) (map[string]string, error) {
	if entry != "" && !jaasEntryPattern.MatchString(entry) {
		return nil, errors.New(`sasl.jaas.config can't be read: expected MODULE required username="..." password="...";`)
	}
	options := map[string]string{}
	for _, match := range jaasOptionPattern.FindAllStringSubmatch(entry, -1) {
		options[match[1]] = jaasEscapes.Replace(cmp.Or(match[2:]...))
	}
	return options, nil
}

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
