package bond

import "github.com/bondkqml/bond/directory/facilitator"

func hostFacilitator(s *Server, c *Config) (err error) {
	s.Facilitator, err = facilitator.Host(s.Executable, c.Facilitator)
	return err
}

// joinFacilitators offers the objects that are here by now at other facilitators.
func joinFacilitators(s *Server, c *Config) error {
	for _, url := range c.Join {
		guest, err := facilitator.Join(s.Executable, url)
		if err != nil {
			return err
		}
		for o := range s.Objects() {
			if err := guest.Offer(o); err != nil {
				return err
			}
		}
	}
	return nil
}
