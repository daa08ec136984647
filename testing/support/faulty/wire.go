package faulty

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// door hands kfake a pipe for each connection, and relays between the two.
type door struct {
	net.Listener

	broker *Broker
}

func (d door) Accept() (net.Conn, error) {
	for {
		accepted, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		b, socket := d.broker, accepted
		if !b.admit(socket) {
			reset(socket)
			continue
		}
		if b.cluster.tls != nil {
			accepted = tls.Server(socket, b.cluster.tls)
		}
		ours, theirs := net.Pipe()
		b.cluster.serving.Go(func() {
			for b.relay(accepted, ours) == nil {
			}
			b.dismiss(socket)
			_ = ours.Close()
		})
		return theirs, nil
	}
}

// relay carries one request and its reply. As in Kafka, the next request waits for that.
func (b *Broker) relay(client, server net.Conn) error {
	c := b.cluster
	frame, err := readFrame(client)
	if err != nil {
		return err
	}
	call := Call{At: time.Now(), Broker: b.ID, From: client.RemoteAddr().String()}
	call.ClientID, call.Request, err = parseRequest(frame)
	if err != nil {
		return err
	}
	c.record(call)

	b.awaitThaw()
	c.moving.RLock()
	err = writeFrame(server, frame)
	c.moving.RUnlock()
	if err != nil {
		return err
	}
	frame, err = readFrame(server)
	if err != nil {
		return err
	}
	if hooks := c.hooksFor(call.Request.Key()); len(hooks) > 0 {
		frame, err = edit(frame, call, hooks)
		if err != nil {
			return err
		}
	}
	b.awaitThaw()
	return writeFrame(client, frame)
}

func parseRequest(frame []byte) (clientID string, request kmsg.Request, err error) {
	r := kbin.Reader{Src: frame}
	key, version, _ := r.Int16(), r.Int16(), r.Int32()
	if id := r.NullableString(); id != nil {
		clientID = *id
	}
	request = kmsg.RequestForKey(key)
	if request == nil {
		return "", nil, fmt.Errorf("unknown request key %d", key)
	}
	request.SetVersion(version)
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	return clientID, request, request.ReadFrom(r.Src)
}

func edit(frame []byte, call Call, hooks []*hook) ([]byte, error) {
	reply := call.Request.ResponseKind()
	header := 4 // The correlation ID.
	if reply.IsFlexible() && reply.Key() != kmsg.ApiVersions.Int16() {
		header++ // No tags.
	}
	if err := reply.ReadFrom(frame[header:]); err != nil {
		return nil, err
	}
	for _, h := range hooks {
		if err := h.run(call, reply); err != nil {
			return nil, err
		}
	}
	return reply.AppendTo(frame[:header:header]), nil
}

func readFrame(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > 1<<26 {
		return nil, fmt.Errorf("a frame of %d bytes is not Kafka's protocol", size)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(r, frame)
	return frame, err
}

func writeFrame(w io.Writer, frame []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}
