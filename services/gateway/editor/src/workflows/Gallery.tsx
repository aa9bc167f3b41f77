import { useQuery } from "@connectrpc/connect-query";
import { SimpleGrid, Text, UnstyledButton } from "@mantine/core";
import { IconLayoutGrid } from "@tabler/icons-react";
import { rpc } from "../api/client";
import type { Example } from "../gen/relay/api/v1/workflows_pb";
import { TypeTiles } from "../steps/TypeTiles";
import { Empty, Loaded } from "../ui/Loaded";
import { Page } from "../ui/Page";
import { useOpenDraft } from "./actions";

export function Gallery() {
  const examples = useQuery(rpc.listExamples, {});
  const workflows = useQuery(rpc.listWorkflows, {}).data?.workflows ?? [];
  const openDraft = useOpenDraft();
  const open = async (example: Example) => {
    let id = example.id;
    for (let count = 2; workflows.some((workflow) => workflow.id === id); count++)
      id = `${example.id}-${count}`;
    const { underNewId } = await import("../draft/document");
    await openDraft(id, underNewId(example.source, id));
  };
  return (
    <Loaded query={examples} what="examples">
      {({ examples }) =>
        examples.length === 0 ? (
          <Empty icon={IconLayoutGrid} title="This installation has no examples" />
        ) : (
          <SimpleGrid cols={{ base: 1, sm: 2, md: 3 }}>
            {examples.map((example) => (
              <UnstyledButton key={example.id} className="card example" onClick={() => open(example)}>
                <TypeTiles types={example.stepTypes} />
                <Text fw={600} mt={8}>
                  {example.name || example.id}
                </Text>
                <Text size="sm" c="dimmed" lineClamp={3}>
                  {example.description}
                </Text>
              </UnstyledButton>
            ))}
          </SimpleGrid>
        )
      }
    </Loaded>
  );
}

export function GalleryPage() {
  return (
    <Page title="Examples" hint="Each opens as a draft. Nothing is saved or run until you say so.">
      <Gallery />
    </Page>
  );
}
