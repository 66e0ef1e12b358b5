import type { ComponentType } from "react";
import type { Point } from "../api/types";
import { usePreview } from "../api/usePreview";
import type { Slot } from "../json/slot";
import { ProblemsAt } from "../ui/ProblemList";
import { Section } from "../ui/Section";
import { ConcatForm } from "./ConcatForm";
import type { FormProps } from "./fields";
import { MappingForm } from "./MappingForm";
import { ParseForm } from "./ParseForm";
import { RenameForm } from "./RenameForm";
import { ReplaceForm } from "./ReplaceForm";
import { ValueMapForm } from "./ValueMapForm";

interface Transform {
  title: string;
  about: string;
  Form: ComponentType<FormProps>;
}

export const TRANSFORMS = {
  parse: { title: "Parse", about: "Turn a field that holds JSON, XML or CSV into rows.", Form: ParseForm },
  replace: { title: "Replace", about: "Swap pieces of text inside a field, in order.", Form: ReplaceForm },
  rename: { title: "Rename", about: "Give fields other names.", Form: RenameForm },
  concat: { title: "Concat", about: "Join fields and text into a new field.", Form: ConcatForm },
  value_map: {
    title: "Value map",
    about: 'Swap whole values. Numbers, true, false and null are read as JSON; write "1" for text.',
    Form: ValueMapForm,
  },
  mapping: {
    title: "Mapping",
    about: "Say how the search engine indexes a field. Other fields follow their column's type.",
    Form: MappingForm,
  },
} satisfies Record<string, Transform>;

export type TransformName = keyof typeof TRANSFORMS;

export const isTransform = (name: string): name is TransformName => Object.hasOwn(TRANSFORMS, name);

/** `source` is where the documents that reach the transform can be seen. */
export function TransformForm({
  name,
  slot,
  source,
}: {
  name: TransformName;
  slot: Slot;
  source: Point | null;
}) {
  const { title, about, Form } = TRANSFORMS[name];
  const { fields } = usePreview(source);
  return (
    <Section title={title} about={about}>
      <ProblemsAt place={slot.place} exactly />
      <Form slot={slot} fields={fields} />
    </Section>
  );
}
