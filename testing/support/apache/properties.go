package apache

import (
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	controllerID      = 100
	offsetsPartitions = 6
)

// configure lays out the cluster's processes, listeners and properties.
func (c *Cluster) configure(config Config, classpath string) error {
	var ports ports
	defer ports.release()

	newServer := func(name string, id int, roles string, listeners []listener, quorum string) *server {
		dir := filepath.Join(c.dir, name)
		properties := defaults(config.Brokers)
		maps.Copy(properties, listenerProperties(listeners))
		properties["node.id"] = strconv.Itoa(id)
		properties["process.roles"] = roles
		properties["controller.quorum.voters"] = quorum
		properties["log.dirs"] = filepath.Join(dir, "data")
		maps.Copy(properties, config.Properties)
		return &server{name: name, dir: dir, classpath: classpath, jvmFlags: config.JVMFlags, properties: properties}
	}

	for id := range config.Brokers {
		port := config.Port
		if port != 0 {
			port += id
		}
		b := &Broker{ID: int32(id), Addr: ports.reserve(port)}
		c.Brokers = append(c.Brokers, b)
	}

	var controllerListeners []listener
	for id, b := range c.Brokers {
		listeners := []listener{{name: "PLAINTEXT", protocol: "PLAINTEXT", bind: b.Addr, advertise: b.Addr}}
		if config.SecureProtocol != "" {
			b.SecureAddr = ports.reserve(0)
			listeners = append(listeners,
				listener{name: "SECURE", protocol: config.SecureProtocol, bind: b.SecureAddr, advertise: b.SecureAddr})
		}
		for i, proxy := range config.Proxies {
			bind := ports.reserve(0)
			addr, err := proxy(bind)
			if err != nil {
				return err
			}
			b.ProxiedAddrs = append(b.ProxiedAddrs, addr)
			listeners = append(listeners, listener{name: fmt.Sprintf("PROXIED%d", i), protocol: "PLAINTEXT", bind: bind, advertise: addr})
		}
		name := fmt.Sprintf("broker-%d", id)
		control := listener{name: fmt.Sprintf("CONTROLLER%d", id), protocol: "PLAINTEXT", control: true, bind: ports.reserve(0)}
		if config.Brokers == 1 {
			b.server = newServer(name, id, "broker,controller", append(listeners, control), voter(id, control.bind))
			break
		}

		// A broker learns the controller's address from the controller too, so
		// each has a listener of its own there, which advertises its link.
		var err error
		b.link, err = newLink(control.bind)
		if err != nil {
			return err
		}
		control.advertise = b.link.addr()
		controllerListeners = append(controllerListeners, control)
		remote := listener{name: control.name, protocol: control.protocol, control: true}
		b.server = newServer(name, id, "broker", append(listeners, remote), voter(controllerID, b.link.addr()))
	}
	if len(controllerListeners) > 0 {
		// The controller also talks to itself, by a way that is never cut.
		addr := ports.reserve(0)
		own := listener{name: "CONTROLLER", protocol: "PLAINTEXT", control: true, bind: addr, advertise: addr}
		listeners := append([]listener{own}, controllerListeners...)
		c.controller = newServer("controller", controllerID, "controller", listeners, voter(controllerID, addr))
	}
	return ports.err
}

func voter(id int, addr string) string { return fmt.Sprintf("%d@%s", id, addr) }

func defaults(brokers int) map[string]string {
	replicas, inSync := strconv.Itoa(brokers), strconv.Itoa(brokers/2+1)
	return map[string]string{
		"default.replication.factor":                       replicas,
		"min.insync.replicas":                              inSync,
		"offsets.topic.replication.factor":                 replicas,
		"offsets.topic.num.partitions":                     strconv.Itoa(offsetsPartitions),
		"transaction.state.log.replication.factor":         replicas,
		"transaction.state.log.min.isr":                    inSync,
		"transaction.state.log.num.partitions":             "3",
		"share.coordinator.state.topic.replication.factor": replicas,
		"share.coordinator.state.topic.min.isr":            inSync,
		"share.coordinator.state.topic.num.partitions":     "1",
		"group.initial.rebalance.delay.ms":                 "0",
		"log.initial.task.delay.ms":                        "0",       // Retention otherwise starts 30 s late.
		"log.cleaner.dedupe.buffer.size":                   "8388608", // The default takes 128 MB of the heap.
		"log.index.size.max.bytes":                         "1048576",

		// The brokers share a few cores with the tests, where more threads would only take turns.
		"num.network.threads":       "1",
		"num.io.threads":            "2",
		"group.coordinator.threads": "1",
	}
}

// listener is a named endpoint. One with no bind address is another process's.
type listener struct {
	name, protocol  string
	bind, advertise string
	control         bool
}

func listenerProperties(listeners []listener) map[string]string {
	lists := map[string][]string{}
	add := func(key, value string) { lists[key] = append(lists[key], value) }
	for _, l := range listeners {
		add("listener.security.protocol.map", l.name+":"+l.protocol)
		if l.bind != "" {
			add("listeners", l.name+"://"+l.bind)
		}
		if l.advertise != "" {
			add("advertised.listeners", l.name+"://"+l.advertise)
		}
		if l.control {
			add("controller.listener.names", l.name)
		}
	}
	properties := map[string]string{}
	for key, list := range lists {
		properties[key] = strings.Join(list, ",")
	}
	return properties
}
