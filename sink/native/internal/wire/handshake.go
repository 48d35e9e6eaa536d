package wire

import (
	"fmt"
)

const (
	clientName               = "millrace"
	clientMajor, clientMinor = 1, 0
	sshUserPrefix            = " SSH KEY AUTHENTICATION "
)

func (c *Conn) handshake() error {
	if err := c.send(c.writeHello); err != nil {
		return err
	}
	if c.options.Sign != nil {
		if err := c.answerChallenge(); err != nil {
			return err
		}
	}
	if err := c.expect(serverHello); err != nil {
		return err
	}
	serverSends, serverReceives := c.readHello()
	if c.in.err != nil || c.Revision < revisionAddendum {
		return c.in.err
	}
	// Chunks only cost time, so we use them only where the server insists.
	ourSend, ourReceive := chunking(serverReceives), chunking(serverSends)
	err := c.send(func() {
		c.out.string("") // quota key
		if c.Revision >= revisionChunks {
			c.out.string(ourSend)
			c.out.string(ourReceive)
		}
		if c.Revision >= revisionReplicaVersion {
			c.out.uvarint(0)
		}
	})
	c.socket.chunked = ourSend == "chunked"
	if ourReceive == "chunked" {
		c.in.source = &unchunker{source: c.in.source}
	}
	return err
}

func chunking(offer string) string {
	if offer == "chunked" {
		return offer
	}
	return "notchunked"
}

func (c *Conn) writeHello() {
	w, o := c.out, c.options
	w.uvarint(clientHello)
	c.writeVersion()
	w.string(o.Database)
	if o.Sign == nil {
		w.string(o.User)
		w.string(o.Password)
		return
	}
	w.string(sshUserPrefix + o.User)
	w.string("")
	w.uvarint(clientSSHRequest)
}

func (c *Conn) writeVersion() {
	c.out.string(clientName)
	c.out.uvarint(clientMajor)
	c.out.uvarint(clientMinor)
	c.out.uvarint(c.options.Revision)
}

func (c *Conn) answerChallenge() error {
	if err := c.expect(serverSSHChallenge); err != nil {
		return err
	}
	o, challenge := c.options, c.in.string()
	if c.in.err != nil {
		return c.in.err
	}
	signature, err := o.Sign(fmt.Appendf(nil, "%d%s%s%s", o.Revision, o.Database, o.User, challenge))
	if err != nil {
		return err
	}
	return c.send(func() {
		c.out.uvarint(clientSSHResponse)
		c.out.string(signature)
	})
}

// readHello returns what the server offers for chunked framing, each way.
func (c *Conn) readHello() (sends, receives string) {
	r := c.in
	r.string() // name
	major, minor := r.uvarint(), r.uvarint()
	c.Revision = min(c.Revision, r.count())
	if c.Revision < OldestRevision {
		r.fail(protocolErrorf("ClickHouse %d.%d is too old: 18.16 or later is needed", major, minor))
	}
	if c.Revision >= revisionReplicaVersion {
		r.uvarint()
	}
	r.string()  // time zone, which a session may override
	r.string()  // display name
	r.uvarint() // patch
	if c.Revision >= revisionChunks {
		sends, receives = r.string(), r.string()
	}
	if c.Revision >= revisionPasswordRules {
		for range 2 * r.bounded(r.uvarint(), 256) {
			r.string()
		}
	}
	if c.Revision >= revisionNonce {
		r.uint(8)
	}
	for c.Revision >= revisionServerSettings && r.string() != "" {
		r.uvarint() // flags
		r.string()  // value
	}
	if c.Revision >= revisionPlanVersion {
		r.uvarint()
	}
	if c.Revision >= revisionClusterVersion {
		r.uvarint()
	}
	return sends, receives
}
