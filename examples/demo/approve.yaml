# Approves the CatDV clip that the payload names, unless it has been rejected.
format: 1
id: approve
name: Approve a CatDV clip
enabled: true
connections: {catdv: house}
steps:
  asked:
    type: trigger.manual
    next: clip
  clip:
    type: catdv.get_clip
    with: {clip_id: "${trigger.payload.clip | default(4102)}"}
    next: {success: rejected, not_found: no_such_clip}
  rejected:
    type: flow.if
    with: {condition: "${steps.clip.fields['acme.review.state'] | default('') == 'Rejected'}"}
    next: {else: approve}
  approve:
    type: catdv.update_clip
    with:
      clip_id: ${steps.clip.clip.id}
      fields: {acme.review.state: Approved}
  no_such_clip:
    type: flow.end
    with: {status: warning, message: "${error.message}"}
