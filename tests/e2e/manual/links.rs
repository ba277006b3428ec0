//! Follows every relative link in the manual.

use std::path::Path;

use super::{Page, pages};

/// The anchor of each heading, as GitHub makes it.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || letter == '-' || letter == '_').collect()
    };
    Page::read(page).prose.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut followed = 0;
    let mut broken = Vec::new();
    for page in pages() {
        let prose = Page::read(&page).prose;
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let resolves = target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|has| has == anchor));
            if !resolves {
                broken.push(format!("{} links to {link}", page.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 0);
    assert!(broken.is_empty(), "{broken:#?}");
}
