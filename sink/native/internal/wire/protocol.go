// Package wire speaks ClickHouse's native protocol over one connection. It knows
// nothing of tables, pools or retries.
//
// A Conn is used by one goroutine at a time. It sends columns from the caller's
// memory, which it only reads, and keeps no reference to them once a call returns.
package wire

import "fmt"

// The revisions that change the protocol. Both sides follow the lower of their two.
const (
	OldestRevision = 54406

	revisionWriteProgress    = 54420
	RevisionTextSettings     = 54429
	revisionServerSecret     = 54441
	revisionTrace            = 54442
	revisionDistributedDepth = 54448
	revisionStartTime        = 54449
	revisionParallelReplicas = 54453
	revisionCustomLayout     = 54454
	revisionAddendum         = 54458
	revisionParameters       = 54459
	revisionElapsed          = 54460
	revisionPasswordRules    = 54461
	revisionNonce            = 54462
	revisionTotalBytes       = 54463
	revisionAggregatedRows   = 54469
	revisionChunks           = 54470
	revisionReplicaVersion   = 54471
	revisionExternalRoles    = 54472
	revisionServerSettings   = 54474
	revisionScriptPosition   = 54475
	revisionJWT              = 54476
	revisionPlanVersion      = 54477
	revisionClusterVersion   = 54479
	revisionFramedLogs       = 54481
	revisionClientAgent      = 54485
	revisionInternalQuery    = 54486
	revisionCurrentRoles     = 54488
	RevisionSizedStrings     = 54492

	// NewestRevision is the highest that has been tested against a server.
	NewestRevision = 54492
)

const (
	clientHello       = 0
	clientQuery       = 1
	clientData        = 2
	clientCancel      = 3
	clientPing        = 4
	clientSSHRequest  = 11
	clientSSHResponse = 12
)

const (
	serverHello         = 0
	serverData          = 1
	serverException     = 2
	serverProgress      = 3
	serverPong          = 4
	serverEndOfStream   = 5
	serverProfileInfo   = 6
	serverTotals        = 7
	serverExtremes      = 8
	serverLog           = 10
	serverTableColumns  = 11
	serverProfileEvents = 14
	serverTimezone      = 17
	serverSSHChallenge  = 18
)

// An Exception is an error that the server reports.
type Exception struct {
	Code    int
	Message string
	// InView says that a materialized view failed, not the table itself.
	InView bool
}

func (e *Exception) Error() string { return fmt.Sprintf("%s (ClickHouse error %d)", e.Message, e.Code) }

// A ProtocolError means that this client and the peer do not understand each other.
type ProtocolError string

func (e ProtocolError) Error() string { return string(e) }

func protocolErrorf(format string, args ...any) error {
	return ProtocolError(fmt.Sprintf(format, args...))
}
