package peer

import (
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// docs/compatibility.md says when each of these may rise.
const (
	// Protocol is the version of all that sites say to each other.
	Protocol = 2
	// OldestProtocol is the oldest that this release still speaks.
	OldestProtocol = 2
)

// agree returns the newest version that this site and another both speak.
func (s *Server) agree(site string, oldest, newest uint32) (uint32, error) {
	if common := min(newest, Protocol); common >= max(oldest, OldestProtocol) {
		return common, nil
	}
	return 0, status.Errorf(codes.FailedPrecondition, "site %s speaks protocol %s, and site %s speaks %s; upgrade the one that is behind",
		s.config.Site, versions(OldestProtocol, Protocol), site, versions(oldest, newest))
}

func versions(oldest, newest uint32) string {
	if oldest == newest {
		return fmt.Sprint(newest)
	}
	return fmt.Sprintf("%d to %d", oldest, newest)
}
