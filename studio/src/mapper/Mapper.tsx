import { FileDown, WandSparkles } from "lucide-react";
import { useMemo, useState } from "react";
import { asRefusal, call } from "../api/client";
import type { Point, Problem } from "../api/types";
import { usePreview } from "../api/usePreview";
import { parse } from "../json/parse";
import type { Slot } from "../json/slot";
import { isList, isObject } from "../json/value";
import { useDraft } from "../state/draft";
import { tell, useView } from "../state/view";
import { Button } from "../ui/Button";
import { CodeEditor } from "../ui/CodeEditor";
import { pretty } from "../ui/JsonView";
import { Notice, ProblemList, ProblemsAt } from "../ui/ProblemList";
import { Section } from "../ui/Section";
import { MapperRows } from "./MapperRows";
import { countUnmatched, keepingChoices, withShapeKeys } from "./shape";

interface Props {
  slot: Slot;
  /** Where the documents that reach the mapper can be seen. */
  source: Point | null;
  onValueMap?: (name: string) => void;
}

export function Mapper({ slot, source, onValueMap }: Props) {
  const { fields, outputs } = usePreview(source);
  const entry = useDraft((draft) => draft.entry);
  const subject = JSON.stringify([entry, source]);
  const expectedText = useView((view) => view.expected[subject] ?? "");
  const [problems, setProblems] = useState<Problem[]>([]);
  const expected = useMemo(() => {
    const pasted = withShapeKeys(parse(expectedText) ?? null);
    return isList(pasted) ? pasted[0] : pasted;
  }, [expectedText]);
  const extracted = outputs[0]?.documents[0]?.json;

  const setExpected = (text: string) =>
    useView.setState((view) => ({ expected: { ...view.expected, [subject]: text } }));

  const addAll = async (at: Point) => {
    const { text } = useDraft.getState();
    try {
      const matched = await call("match", { text, entry, at, expected: expectedText });
      // The slot belongs to the text that was asked about.
      if (useDraft.getState().text !== text) return;
      const shape = keepingChoices(
        parse(matched.shape) ?? null,
        isObject(slot.value) ? slot.value : undefined,
      );
      const left = countUnmatched(shape);
      slot.set(shape);
      setProblems([]);
      tell(left ? `Matched by name. Choose a source for the other ${left}.` : "Every key has a source.");
    } catch (error) {
      setProblems(asRefusal(error).problems);
    }
  };

  return (
    <div className="mapper">
      <Section
        title="Expected JSON"
        about="The document that you want. Only its keys matter."
        actions={
          <Button icon={FileDown} disabled={!extracted} onClick={() => setExpected(pretty(extracted ?? ""))}>
            Start from extracted
          </Button>
        }
      >
        <CodeEditor
          label="Expected JSON"
          hint="Paste a document here"
          text={expectedText}
          onChange={setExpected}
        />
        {expectedText.trim() && !isObject(expected) && (
          <Notice severity="warning">This is not a JSON object yet.</Notice>
        )}
      </Section>
      <Section
        title="Key-value mapper"
        about="Pick a source for each key, or type a JSONPath or a constant."
        actions={
          <Button
            icon={WandSparkles}
            look="primary"
            disabled={!isObject(expected) || expected.size === 0 || !source}
            title="Add every key of the expected JSON and match it to a source by name"
            onClick={() => source && addAll(source)}
          >
            Add All
          </Button>
        }
      >
        <ProblemList problems={problems} />
        <ProblemsAt place={slot.place} exactly />
        {typeof slot.value === "string" && (
          <Notice severity="note">The whole document is now {slot.value}. Adding a key replaces that.</Notice>
        )}
        <div className="mapper-rows">
          <div className="mapper-row heading">
            <span>Key</span>
            <span>Source</span>
            <span>Sample</span>
          </div>
          <MapperRows slot={slot} expected={expected} fields={fields} parents={[]} onValueMap={onValueMap} />
        </div>
      </Section>
    </div>
  );
}
