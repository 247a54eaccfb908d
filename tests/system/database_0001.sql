-- A database as version 0001 of the tables stored it. Every later version must open it whole.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE jobs (
	job BIGINT NOT NULL,
	element INTEGER NOT NULL,
	state TEXT NOT NULL,
	ended_at DOUBLE,
	progress TEXT NOT NULL,
	PRIMARY KEY (job, element),
	FOREIGN KEY(job) REFERENCES submissions (job)
)
 WITHOUT ROWID

;
INSERT INTO "jobs" VALUES(1,-1,'failed',1.79818401185556244847e+09,'{"state":"failed","waiting_for":[],"suspended":false,"stop_requested":false,"started_at":1798184011.8099625,"ended_at":1798184011.8555624,"outcome":{"state":"failed","exit":{"at":1798184011.8527367,"cause":"exited","code":3,"detail":"","peak_memory":9191424},"role":"main","index":0},"attempts":[{"number":1,"started_at":1798184011.8099625,"ended_at":1798184011.8355107,"outcome":{"state":"failed","exit":{"at":1798184011.8341722,"cause":"exited","code":3,"detail":"","peak_memory":9191424},"role":"main","index":1}},{"number":2,"started_at":1798184011.840757,"ended_at":1798184011.8555624,"outcome":{"state":"failed","exit":{"at":1798184011.8527367,"cause":"exited","code":3,"detail":"","peak_memory":9191424},"role":"main","index":0}}],"array":null}');
INSERT INTO "jobs" VALUES(2,-1,'succeeded',1.79818401188361310953e+09,'{"state":"succeeded","waiting_for":[],"suspended":false,"stop_requested":false,"started_at":1798184011.8681061,"ended_at":1798184011.883613,"outcome":{"state":"succeeded","exit":{"at":1798184011.883613,"cause":"exited","code":0,"detail":"","peak_memory":null},"role":null,"index":null},"attempts":[],"array":{"waiting":{"spans":[]},"unfinished":0,"running":0,"succeeded":2,"failed":0,"stopped":0,"worst":null}}');
INSERT INTO "jobs" VALUES(2,1,'succeeded',1.79818401187965393062e+09,'{"state":"succeeded","waiting_for":[],"suspended":false,"stop_requested":false,"started_at":1798184011.8681061,"ended_at":1798184011.879654,"outcome":{"state":"succeeded","exit":{"at":1798184011.879654,"cause":"exited","code":0,"detail":"","peak_memory":null},"role":null,"index":null},"attempts":[{"number":1,"started_at":1798184011.8681061,"ended_at":1798184011.879654,"outcome":{"state":"succeeded","exit":{"at":1798184011.879654,"cause":"exited","code":0,"detail":"","peak_memory":null},"role":null,"index":null}}],"array":null}');
INSERT INTO "jobs" VALUES(2,2,'succeeded',1.79818401188361310953e+09,'{"state":"succeeded","waiting_for":[],"suspended":false,"stop_requested":false,"started_at":1798184011.8681061,"ended_at":1798184011.883613,"outcome":{"state":"succeeded","exit":{"at":1798184011.883613,"cause":"exited","code":0,"detail":"","peak_memory":null},"role":null,"index":null},"attempts":[{"number":1,"started_at":1798184011.8681061,"ended_at":1798184011.883613,"outcome":{"state":"succeeded","exit":{"at":1798184011.883613,"cause":"exited","code":0,"detail":"","peak_memory":null},"role":null,"index":null}}],"array":null}');
INSERT INTO "jobs" VALUES(3,-1,'stopped',1.79818401193321681028e+09,'{"state":"stopped","waiting_for":[],"suspended":false,"stop_requested":true,"started_at":1798184011.892082,"ended_at":1798184011.9332168,"outcome":{"state":"stopped","exit":{"at":1798184011.9296672,"cause":"stopped","code":143,"detail":"","peak_memory":null},"role":null,"index":null},"attempts":[{"number":1,"started_at":1798184011.892082,"ended_at":1798184011.9332168,"outcome":{"state":"stopped","exit":{"at":1798184011.9296672,"cause":"stopped","code":143,"detail":"","peak_memory":null},"role":null,"index":null}}],"array":null}');
INSERT INTO "jobs" VALUES(4,-1,'held',NULL,'{"state":"held","waiting_for":[],"suspended":true,"stop_requested":false,"started_at":null,"ended_at":null,"outcome":null,"attempts":[],"array":null}');
CREATE TABLE server (
	installation TEXT NOT NULL,
	epoch BIGINT NOT NULL,
	last_job BIGINT NOT NULL,
	last_serial BIGINT NOT NULL,
	PRIMARY KEY (installation)
);
INSERT INTO "server" VALUES('0de8ece0a8e24b57910da82ac175742b',1,4,7);
CREATE TABLE submissions (
	job BIGINT NOT NULL,
	idempotency_key TEXT,
	user TEXT NOT NULL,
	name TEXT NOT NULL,
	queue TEXT NOT NULL,
	submitted_at DOUBLE NOT NULL,
	spec TEXT NOT NULL,
	origin TEXT NOT NULL,
	PRIMARY KEY (job)
);
INSERT INTO "submissions" VALUES(1,'aae4b7e0386345013e0d2429c99f941d','root','failed','default',1.79818401180996251102e+09,'{"roles":[{"name":"main","command":["sh","-c","exit 3"],"script":null,"replicas":2,"gpus":1,"millicpus":null,"memory":null,"image":null,"registry_login":null,"shared_memory":null,"env":{},"ports":{},"min_failed":1,"min_succeeded":null,"task_retries":0}],"name":"failed","queue":"default","priority":0,"time_limit":null,"retries":1,"array":null,"after":[],"gang":true,"secrets":{},"volumes":[],"variables":[]}','{"folder":"/","environment":{"PATH":"/usr/bin:/bin"},"umask":18,"file_name":null,"file_text":null}');
INSERT INTO "submissions" VALUES(2,'30a12b48be21f00c00fa3088fbbf71a5','root','array','default',1.79818401186810612681e+09,'{"roles":[{"name":"main","command":["true"],"script":null,"replicas":1,"gpus":null,"millicpus":null,"memory":null,"image":null,"registry_login":null,"shared_memory":null,"env":{},"ports":{},"min_failed":1,"min_succeeded":null,"task_retries":0}],"name":"array","queue":"default","priority":0,"time_limit":null,"retries":0,"array":{"indices":{"spans":[[1,3,1]]},"max_running":null},"after":[],"gang":true,"secrets":{},"volumes":[],"variables":[]}','{"folder":"/","environment":{"PATH":"/usr/bin:/bin"},"umask":18,"file_name":null,"file_text":null}');
INSERT INTO "submissions" VALUES(3,'343abb06f845a4aa99558743924ca91a','root','sleep','default',1.79818401189208197589e+09,'{"roles":[{"name":"main","command":["sleep","60"],"script":null,"replicas":1,"gpus":4,"millicpus":null,"memory":null,"image":null,"registry_login":null,"shared_memory":null,"env":{},"ports":{},"min_failed":1,"min_succeeded":null,"task_retries":0}],"name":"sleep","queue":"default","priority":0,"time_limit":null,"retries":0,"array":null,"after":[],"gang":true,"secrets":{},"volumes":[],"variables":[]}','{"folder":"/","environment":{"PATH":"/usr/bin:/bin"},"umask":18,"file_name":null,"file_text":null}');
INSERT INTO "submissions" VALUES(4,'e288b493f4dfffac1593e6389e38a949','root','waiting','default',1.79818401191817641262e+09,'{"roles":[{"name":"main","command":[],"script":"echo ${{ secrets.word }}","replicas":1,"gpus":1,"millicpus":null,"memory":null,"image":null,"registry_login":null,"shared_memory":null,"env":{},"ports":{},"min_failed":1,"min_succeeded":null,"task_retries":0}],"name":"waiting","queue":"default","priority":0,"time_limit":null,"retries":0,"array":null,"after":[],"gang":true,"secrets":{"word":"hello"},"volumes":[],"variables":[]}','{"folder":"/","environment":{"PATH":"/usr/bin:/bin"},"umask":18,"file_name":"job","file_text":"name: waiting\ngpus: 1\nsecrets: {word: hello}\nrun: echo ${{ secrets.word }}\n"}');
CREATE TABLE tasks (
	job BIGINT NOT NULL,
	element INTEGER NOT NULL,
	attempt INTEGER NOT NULL,
	role TEXT NOT NULL,
	"index" INTEGER NOT NULL,
	run INTEGER NOT NULL,
	serial BIGINT NOT NULL,
	record TEXT NOT NULL,
	PRIMARY KEY (job, element, attempt, role, "index", run),
	FOREIGN KEY(job) REFERENCES submissions (job)
)
 WITHOUT ROWID

;
INSERT INTO "tasks" VALUES(1,-1,1,'main',0,0,1,'{"key":{"job":[1,null],"attempt":1,"role":"main","index":0,"run":0},"placement":{"node":"a","address":"127.0.0.1","port":26078,"master_port":26079,"gpus":[0],"ports":{}},"placed_at":1798184011.8099625,"started_at":1798184011.8312356,"exit":{"at":1798184011.8355107,"cause":"exited","code":3,"detail":"","peak_memory":9191424},"restarts":false}');
INSERT INTO "tasks" VALUES(1,-1,1,'main',1,0,2,'{"key":{"job":[1,null],"attempt":1,"role":"main","index":1,"run":0},"placement":{"node":"a","address":"127.0.0.1","port":26080,"master_port":null,"gpus":[1],"ports":{}},"placed_at":1798184011.8099625,"started_at":1798184011.8304234,"exit":{"at":1798184011.8341722,"cause":"exited","code":3,"detail":"","peak_memory":9191424},"restarts":false}');
INSERT INTO "tasks" VALUES(1,-1,2,'main',0,0,3,'{"key":{"job":[1,null],"attempt":2,"role":"main","index":0,"run":0},"placement":{"node":"a","address":"127.0.0.1","port":26081,"master_port":26082,"gpus":[0],"ports":{}},"placed_at":1798184011.840757,"started_at":1798184011.850307,"exit":{"at":1798184011.8527367,"cause":"exited","code":3,"detail":"","peak_memory":9191424},"restarts":false}');
INSERT INTO "tasks" VALUES(1,-1,2,'main',1,0,4,'{"key":{"job":[1,null],"attempt":2,"role":"main","index":1,"run":0},"placement":{"node":"a","address":"127.0.0.1","port":26083,"master_port":null,"gpus":[1],"ports":{}},"placed_at":1798184011.840757,"started_at":1798184011.8544555,"exit":{"at":1798184011.8555624,"cause":"exited","code":3,"detail":"","peak_memory":9261056},"restarts":false}');
INSERT INTO "tasks" VALUES(2,1,1,'main',0,0,5,'{"key":{"job":[2,1],"attempt":1,"role":"main","index":0,"run":0},"placement":{"node":"a","address":"127.0.0.1","port":26084,"master_port":26085,"gpus":[],"ports":{}},"placed_at":1798184011.8681061,"started_at":1798184011.879005,"exit":{"at":1798184011.879654,"cause":"exited","code":0,"detail":"","peak_memory":9191424},"restarts":false}');
INSERT INTO "tasks" VALUES(2,2,1,'main',0,0,6,'{"key":{"job":[2,2],"attempt":1,"role":"main","index":0,"run":0},"placement":{"node":"a","address":"127.0.0.1","port":26086,"master_port":26087,"gpus":[],"ports":{}},"placed_at":1798184011.8681061,"started_at":1798184011.88208,"exit":{"at":1798184011.883613,"cause":"exited","code":0,"detail":"","peak_memory":9191424},"restarts":false}');
INSERT INTO "tasks" VALUES(3,-1,1,'main',0,0,7,'{"key":{"job":[3,null],"attempt":1,"role":"main","index":0,"run":0},"placement":{"node":"a","address":"127.0.0.1","port":26088,"master_port":26089,"gpus":[0,1,2,3],"ports":{}},"placed_at":1798184011.892082,"started_at":1798184011.9009051,"exit":{"at":1798184011.9332168,"cause":"stopped","code":143,"detail":"","peak_memory":9191424},"restarts":false}');
CREATE INDEX submissions_by_key ON submissions (idempotency_key);
CREATE INDEX submissions_by_name ON submissions (name);
CREATE INDEX jobs_by_end ON jobs (ended_at);
CREATE INDEX jobs_by_state ON jobs (state, element, job);
CREATE INDEX tasks_in_order ON tasks (job, serial);
COMMIT;
