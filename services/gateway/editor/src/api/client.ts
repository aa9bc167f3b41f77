import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { AccessService } from "../gen/relay/api/v1/access_pb";
import { AttentionService } from "../gen/relay/api/v1/attention_pb";
import { CatdvService } from "../gen/relay/api/v1/catdv_pb";
import { CollectionService } from "../gen/relay/api/v1/collections_pb";
import { CredentialService } from "../gen/relay/api/v1/credentials_pb";
import { FileService } from "../gen/relay/api/v1/files_pb";
import { HookService } from "../gen/relay/api/v1/hooks_pb";
import { IconikService } from "../gen/relay/api/v1/iconik_pb";
import { JobService } from "../gen/relay/api/v1/jobs_pb";
import { NodeService } from "../gen/relay/api/v1/node_pb";
import { SourceService } from "../gen/relay/api/v1/sources_pb";
import { TriggerService } from "../gen/relay/api/v1/triggers_pb";
import { WorkflowService } from "../gen/relay/api/v1/workflows_pb";

export const transport = createConnectTransport({ baseUrl: "/api" });

/** For changes: `api.jobs.cancelJobs({ ids })`. */
export const api = {
  access: createClient(AccessService, transport),
  attention: createClient(AttentionService, transport),
  catdv: createClient(CatdvService, transport),
  collections: createClient(CollectionService, transport),
  credentials: createClient(CredentialService, transport),
  hooks: createClient(HookService, transport),
  jobs: createClient(JobService, transport),
  node: createClient(NodeService, transport),
  sources: createClient(SourceService, transport),
  workflows: createClient(WorkflowService, transport),
};

/** For calls that must still be sent while the page is closed or reloaded. */
export const partingJobs = createClient(
  JobService,
  createConnectTransport({
    baseUrl: "/api",
    fetch: (input, init) => fetch(input, { ...init, keepalive: true }),
  }),
);

/** For reads: `useQuery(rpc.listJobs, { workflow })`. */
export const rpc = {
  ...AccessService.method,
  ...AttentionService.method,
  ...CatdvService.method,
  ...CollectionService.method,
  ...CredentialService.method,
  ...FileService.method,
  ...HookService.method,
  ...IconikService.method,
  ...JobService.method,
  ...NodeService.method,
  ...SourceService.method,
  ...TriggerService.method,
  ...WorkflowService.method,
};

/** Options for a read that follows the node while its page is in view. */
export const LIVE = { refetchInterval: 2000 };
