classes:
  - name: Billing
    description: Charges, refunds and receipts.
  - name: Unlocking
    description: A ride cannot be started.
  - name: Returning
    description: A ride cannot be ended.
  - name: Broken bike
  - name: Account
  - name: Membership
