package bond

// A service is one part of a server. Its read function is nil if it has no table in the file.
type service struct {
	// read adds the service's part of a configuration file to a Config.
	read func(*configFile, *Config) error

	// host starts the service, if the Config asks for it. It may change the Config for the
	// services that follow.
	host func(*Server, *Config) error
}

// services lists the parts of a server, in the order in which they start. A new service needs a
// line here, a field in [Config] for its settings and, if a file can give those, one in
// serviceTables.
var services = []service{
	{read: readTrust, host: hostAuthority},
	{host: hostFacilitator},
	{read: readDirectory, host: hostDirectory},
	{host: hostStore},
	{read: readDispatcher, host: hostDispatcher},
	{read: readLocations, host: hostLocations},
	{read: readDatabases, host: hostDatabases},
	{read: readSources, host: hostSources},
	{read: readWrappers, host: hostWrappers},
	{read: readMCPServers, host: hostMCPServers},
	{read: readObjects, host: hostObjects},
	{host: runSetup},

	// Views follow Setup, which may have added their sources.
	{read: readViews, host: hostViews},

	// The scheduler may go on with stored contracts, which need all the services above.
	{read: readScheduler, host: hostScheduler},

	{host: joinFacilitators},
	{read: readGateway, host: hostGateway},
}

// serviceTables holds the services' tables in a configuration file. Each field's name is the
// table's.
type serviceTables struct {
	Trust      *trustTable
	Directory  directoryTable
	NATS       natsTable
	Dispatcher *dispatcherTable
	Agvents    agventsTable
	Locations  *locationsTable
	Database   []databaseTable
	Source     []sourceTable
	Wrapper    []wrapperTable
	MCP        []mcpTable
	Agent      []agentTable
	Object     []objectTable
	View       []viewTable
	Scheduler  *schedulerTable
}

func (s *Server) hostServices(config Config) error {
	for _, service := range services {
		if err := service.host(s, &config); err != nil {
			return err
		}
	}
	return nil
}

func (f *configFile) readServices(c *Config) error {
	for _, service := range services {
		if service.read == nil {
			continue
		}
		if err := service.read(f, c); err != nil {
			return err
		}
	}
	return nil
}

func runSetup(s *Server, c *Config) error {
	if c.Setup == nil {
		return nil
	}
	return c.Setup(s)
}
