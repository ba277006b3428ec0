use lookout_core::GoalId;

use super::*;

const MARKDOWN: &str = "\
---
title: - [ ] not an item
---
# Backlog
- [x] Already done
- [2026-01-29] a note
* [ ] Refunds round down
    Indented lines belong to the item.
    - [ ] nested boxes too
    check: `pytest tests/test_refund.py`

```
- [ ] in a code fence
```
<!--
- [ ] in a comment
-->
- Later
    1. [ ] Under a plain bullet
";

const JSON: &str = r#"{"name": "kept", "userStories": [
  {"id": 1, "title": "Second", "description": "More", "steps": ["a"], "passes": false, "priority": "2"},
  {"description": "First", "acceptanceCriteria": ["it works"], "check": "make", "completed" : false, "priority": 1},
  {"title": "Done", "passes": true}
]}"#;

fn items(format: Format, source: &str) -> Vec<Item> {
    format.parse(source).unwrap().into_iter().map(|entry| entry.item).collect()
}

fn set_ticks(format: Format, source: &str, items: &[Item]) -> (String, Differences) {
    with_ticks(source, &format.parse(source).unwrap(), items, format)
}

fn with_met(mut items: Vec<Item>, index: usize) -> Vec<Item> {
    items[index].stage = Stage::Met(GoalId(1));
    items
}

#[test]
fn only_the_boxes_of_a_list_are_items() {
    let items = items(Format::Markdown, MARKDOWN);
    let titles: Vec<&str> = items.iter().map(|item| item.title.as_str()).collect();
    assert_eq!(titles, ["Already done", "Refunds round down", "Under a plain bullet"]);
    assert_eq!(items[1].details, "Indented lines belong to the item.\n- [ ] nested boxes too\n");
    assert_eq!(items[1].checks, ["pytest tests/test_refund.py"]);
    assert_eq!(items.iter().map(is_done).collect::<Vec<_>>(), [true, false, false]);
}

#[test]
fn a_file_as_people_save_it_reads_the_same_and_keeps_every_other_byte() {
    let clean = items(Format::Markdown, MARKDOWN);
    for saved in [
        format!("\u{feff}{}", MARKDOWN.replace('\n', "\r\n")),
        MARKDOWN.replace('\n', "\r"),
        MARKDOWN.replace('\n', "  \n\n"),
        MARKDOWN.replace("    ", "\t").replace("[x]", "[X]").replace("check:", "- **Check:**"),
        MARKDOWN.trim_end().into(),
    ] {
        assert_eq!(items(Format::Markdown, &saved), clean, "{saved:?}");
        let (ticked, differences) = set_ticks(Format::Markdown, &saved, &with_met(clean.clone(), 1));
        assert_eq!(ticked, saved.replace("[ ] Refunds", "[x] Refunds"));
        assert_eq!(differences, Differences::default());
    }
}

#[test]
fn json_items_run_by_priority_and_keep_their_layout() {
    let saved = format!("\u{feff}{}", JSON.replace('\n', "\r\n"));
    let items = items(Format::Json, &saved);
    assert_eq!(items.iter().map(|item| item.rank).collect::<Vec<_>>(), [1, 0, 2]);
    assert_eq!((items[0].details.as_str(), items[1].title.as_str()), ("More\n- a\n", "First"));
    assert_eq!((items[1].criteria.as_deref(), &items[1].checks[..]), (Some("- it works\n"), &["make".to_owned()][..]));
    assert_eq!(set_ticks(Format::Json, &saved, &with_met(with_met(items, 0), 1)).0, saved.replace("false", "true"));
}

#[test]
fn a_false_tick_is_taken_back_even_from_a_reworded_or_a_new_item() {
    let items = items(Format::Markdown, "- [ ] a\n- [ ] b\n");
    let (ticked, differences) = set_ticks(Format::Markdown, "- [ ] a\n- [x] b (done)\n", &with_met(items.clone(), 0));
    assert_eq!(ticked, "- [x] a\n- [ ] b (done)\n");
    assert_eq!((differences.false_ticks, differences.edited), (vec!["b (done)".into()], vec!["b".into()]));
    assert_eq!(set_ticks(Format::Markdown, "- [x] c\n- [ ] b\n- [x] a\n", &items).0, "- [ ] c\n- [ ] b\n- [ ] a\n");
    assert_eq!(set_ticks(Format::Markdown, "- [ ] b\n", &with_met(items, 0)).1.lost, ["a"]);
}

#[test]
fn no_other_item_gets_the_tick_of_one_that_is_gone() {
    for (before, after) in [("- [ ] a\n", "- [ ] Next\n"), ("- [ ] a\n- [ ] a\n", "- [ ] a\n")] {
        let (ticked, differences) = set_ticks(Format::Markdown, after, &with_met(items(Format::Markdown, before), 0));
        assert_eq!((ticked.as_str(), differences.lost), (after, vec!["a".into()]));
    }
    let twins = "- [ ] a\n- [ ] a\n";
    assert_eq!(
        set_ticks(Format::Markdown, twins, &with_met(items(Format::Markdown, twins), 1)).0,
        "- [ ] a\n- [x] a\n"
    );
}

#[test]
fn a_fault_says_where_it_is_and_how_to_mend_it() {
    for (format, source, expected) in [
        (Format::Markdown, "- [ ] a\r\n- [ ]\r\n", "line 2: this box has no text"),
        (Format::Markdown, "- [] a", "write `[ ]`"),
        (Format::Markdown, "- [ ] a\ncheck: `make`", "line 2: this check belongs to no item"),
        (Format::Markdown, "- [ ] a\n  check: `a` and `b`", "line 2: write one command"),
        (Format::Markdown, "- [ ] a\n```\n- [ ] b", "line 2: this code block"),
        (Format::Json, "[{\"title\": \"a\"}]", "item 1: it needs `passes`"),
        (Format::Json, "[{\"passes\": false}]", "item 1: it needs a `title`"),
        (Format::Json, "{\"items\": []}", "`userStories` or `tasks`"),
        (Format::Json, r#"[{"title": "a", "passes": false, "priority": "high"}]"#, "must be a number"),
        (Format::Json, "[{},\n]", "line 2"),
    ] {
        let why = format.parse(source).unwrap_err();
        assert!(why.contains(expected), "{why}");
    }
}

#[test]
fn no_backlog_causes_a_panic() {
    for (format, sample) in [(Format::Markdown, MARKDOWN), (Format::Json, JSON)] {
        let met = with_met(items(format, sample), 1);
        lookout_fuzz::text(&[sample], |text| {
            format.parse(text).map(|now| with_ticks(text, &now, &met, format)).is_ok()
        });
    }
}
